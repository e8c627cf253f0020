//! The way to a member of etcd, which listens only on loopback and on its node's own IP address.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use secrecy::ExposeSecret;
use slipway_api::Result;
use slipway_api::tls::{ClientIdentity, TlsSettings};
use slipway_ssh::Stream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::{Bundle, Host, K3sAddress, K3sCluster, route};

const PORT: u16 = 2379;
const LOOPBACKS: [&str; 2] = ["127.0.0.1", "::1"];

type Connection = TlsStream<Box<dyn Stream>>;

#[derive(Clone)]
pub(super) struct Dialer {
    node: Arc<Host>,
    /// The node's entry among the servers, at which its member need not listen.
    own_address: K3sAddress,
    tls: TlsConnector,
}

impl Dialer {
    pub fn new(node: Arc<Host>, own_address: K3sAddress, cluster: &K3sCluster) -> Result<Self> {
        let pair = cluster.issue_by("etcd_server", "slipway", "slipway", crate::api::LIFETIME)?;
        let ca: Bundle = cluster.authorities.all()["etcd_server"].certificate.parse()?;
        let identity = ClientIdentity::from_pem(&pair.certificate, pair.key.expose_secret())?;
        let tls = TlsSettings { trust: ca.trust(), identity: Some(identity), ..Default::default() };
        let mut config = tls.config().map_err(|error| error.context("etcd's CA"))?;
        config.alpn_protocols = vec![b"h2".into()];
        Ok(Self { node, own_address, tls: Arc::new(config).into() })
    }

    pub async fn dial(&self, host: &str) -> io::Result<Connection> {
        if let Some(session) = self.node.open_session() {
            let loopbacks = LOOPBACKS.into_iter().filter(|_| host == self.own_address.as_str());
            for loopback in loopbacks {
                let dialed = route::dial_from(&session, loopback, PORT).await;
                if let Ok(connection) = self.secure(dialed).await {
                    return Ok(connection);
                }
            }
            // Any other failure may be that of the relay, and not of the member.
            let is_final = |cause: &io::Error| {
                matches!(cause.kind(), ErrorKind::ConnectionRefused | ErrorKind::TimedOut)
            };
            match self.secure(route::dial_from(&session, host, PORT).await).await {
                Err(cause) if !is_final(&cause) => {}
                outcome => return outcome,
            }
        }
        self.secure(route::dial(&self.node, host, PORT).await).await
    }

    async fn secure(&self, dialed: io::Result<Box<dyn Stream>>) -> io::Result<Connection> {
        // Every member's certificate has this name, whatever address leads to it.
        self.tls.connect(IpAddr::from(Ipv4Addr::LOCALHOST).into(), dialed?).await
    }
}
