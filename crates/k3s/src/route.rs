//! Reaches the servers the way a node does, so that this machine needs nothing but SSH.

use std::io::{self, ErrorKind};
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use slipway_api::{Error, Kind, Result};
use slipway_ssh::{Session, Stream};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::{Host, K3sEndpoint};

const DIAL_LIMIT: Duration = Duration::from_secs(3);
const RELAY: &str = include_str!("shell/relay.sh");

/// Connects from the node. If that cannot be asked of it, from its bastion, or else from here.
pub(crate) async fn dial(node: &Host, host: &str, port: u16) -> io::Result<Box<dyn Stream>> {
    let attempt = async {
        for session in [node.open_session(), node.open_bastion()].into_iter().flatten() {
            match session.dial(host, port).await {
                Err(cause) if cause.kind() != ErrorKind::ConnectionRefused => {}
                outcome => return outcome,
            }
        }
        let stream = TcpStream::connect((host, port)).await?;
        stream.set_nodelay(true)?;
        Ok(Box::new(stream) as _)
    };
    in_time(attempt, host, port).await
}

/// Connects from that host alone. Where sshd forwards nothing, a command there does.
pub(crate) async fn dial_from(
    session: &Session,
    host: &str,
    port: u16,
) -> io::Result<Box<dyn Stream>> {
    match in_time(session.dial(host, port), host, port).await {
        Err(cause) if cause.kind() == ErrorKind::PermissionDenied => {
            let relay = ["sh", "-c", RELAY, "relay", host, &port.to_string()];
            session.pipe(&relay).await.map_err(io::Error::other)
        }
        outcome => outcome,
    }
}

async fn in_time<T>(
    attempt: impl Future<Output = io::Result<T>>,
    host: &str,
    port: u16,
) -> io::Result<T> {
    let silent =
        |_| io::Error::new(ErrorKind::TimedOut, format!("{host} does not answer on port {port}"));
    tokio::time::timeout(DIAL_LIMIT, attempt).await.map_err(silent)?
}

/// A port on this machine's loopback that leads to a server. It carries only TLS, whose ends
/// verify each other.
pub(crate) struct Tunnel {
    pub url: String,
    failure: Arc<Mutex<Option<String>>>,
    _listener: AbortOnDropHandle<()>,
}

impl Tunnel {
    pub async fn open(node: Arc<Host>, to: K3sEndpoint) -> Result<Self> {
        let unusable = |cause: io::Error| {
            Error::from_cause(Kind::Failed, cause).context("cannot listen on 127.0.0.1")
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(unusable)?;
        let url = format!("https://{}", listener.local_addr().map_err(unusable)?);
        let failure = Arc::new(Mutex::new(None));
        let shared = Arc::new((node, to, failure.clone()));
        let serve = async move {
            let mut connections = JoinSet::new();
            while let Ok((mut near, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                let shared = shared.clone();
                connections.spawn(async move {
                    let (node, to, failure) = &*shared;
                    let far = dial(node, to.host.as_str(), to.port).await;
                    *failure.lock().unwrap_or_else(PoisonError::into_inner) =
                        far.as_ref().err().map(ToString::to_string);
                    near.set_nodelay(true)?;
                    tokio::io::copy_bidirectional(&mut near, &mut far?).await
                });
            }
        };
        Ok(Self { url, failure, _listener: AbortOnDropHandle::new(tokio::spawn(serve)) })
    }

    /// Why the last connection was not made.
    pub fn failure(&self) -> Option<String> {
        self.failure.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
