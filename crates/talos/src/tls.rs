//! The two ways to talk to a node: verified and with a certificate, or neither.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use rustls::client::ResolvesClientCert;
use rustls::pki_types::ServerName;
use rustls::sign::CertifiedKey;
use rustls::{CertificateError, ClientConfig, SignatureScheme};
use secrecy::ExposeSecret;
use slipway_api::tls::{ClientIdentity, ServerTrust, TlsSettings, certificate_error};
use slipway_api::{Error, Kind, Result};
use slipway_talos_config::{ClientCredentials, certificate_validity};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::TalosAddress;

/// The CA that a cluster's nodes must prove themselves under, and our certificate for them.
#[derive(Clone)]
pub(crate) struct TlsIdentity {
    config: Arc<ClientConfig>,
    expiry: SystemTime,
}

impl TlsIdentity {
    pub fn new(credentials: &ClientCredentials) -> Result<Self> {
        let build = || {
            let ClientCredentials { ca_pem, certificate_pem, key_pem } = credentials;
            let settings = TlsSettings {
                trust: ServerTrust::from_pem(ca_pem)?,
                identity: Some(ClientIdentity::from_pem(certificate_pem, key_pem.expose_secret())?),
                ..TlsSettings::default()
            };
            let config = for_grpc(settings)?.into();
            let (_, expiry) = certificate_validity(certificate_pem).map_err(Error::invalid)?;
            Ok(Self { config, expiry })
        };
        build().map_err(|error: Error| error.context("unusable client credentials"))
    }

    pub(crate) fn check_expiry(&self) -> Result<()> {
        if self.expiry > SystemTime::now() {
            return Ok(());
        }
        let ended = humantime::format_rfc3339_seconds(self.expiry);
        Err(Error::refused(format!("the client certificate expired at {ended}")))
    }
}

pub(crate) enum Trust {
    Verified,
    /// Its certificate is not from our CA, and it asks for none: it has no config yet.
    Maintenance,
}

pub(crate) async fn connect(
    address: &TalosAddress,
    identity: &TlsIdentity,
) -> Result<(TlsStream<TcpStream>, Trust)> {
    let refusal = match handshake(address, identity.config.clone()).await {
        Ok(stream) => return Ok((stream, Trust::Verified)),
        Err(refusal) => refusal,
    };
    let unreachable = |cause: io::Error| Error::new(Kind::Unreachable, &cause).with_cause(cause);
    let is_out_of_date = match certificate_error(&refusal) {
        None => return Err(unreachable(refusal)),
        Some(
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
        ) => {
            let message = format!(
                "the node's certificate is not valid for {}; add that address to \
                 `machine.certSANs`",
                address.host
            );
            return Err(unreachable(refusal).with_message(message));
        }
        Some(why) => matches!(
            why,
            CertificateError::ExpiredContext { .. } | CertificateError::NotValidYetContext { .. }
        ),
    };
    let anonymous = Arc::new(Anonymous::default());
    let mut config = for_grpc(TlsSettings { trust: ServerTrust::Any, ..TlsSettings::default() })?;
    config.client_auth_cert_resolver = anonymous.clone();
    let stream = handshake(address, config.into()).await;
    if !anonymous.was_asked.load(Ordering::Relaxed) {
        return Ok((stream.map_err(unreachable)?, Trust::Maintenance));
    }
    let error = match is_out_of_date {
        true => Error::new(
            Kind::Unreachable,
            format!(
                "{refusal}; check the clocks of the node and of the machine that runs Terraform"
            ),
        ),
        false => Error::new(
            Kind::Untrusted,
            "the machine already has a config, and its certificate is from another cluster's \
             CA; check the address and the secrets",
        ),
    };
    Err(error.with_cause(refusal))
}

async fn handshake(
    address: &TalosAddress,
    config: Arc<ClientConfig>,
) -> io::Result<TlsStream<TcpStream>> {
    let name = ServerName::try_from(address.host.clone()).map_err(io::Error::other)?;
    let stream = TcpStream::connect((address.host.as_str(), address.port)).await?;
    stream.set_nodelay(true)?;
    TlsConnector::from(config).connect(name, stream).await
}

fn for_grpc(settings: TlsSettings) -> Result<ClientConfig> {
    let mut config = settings.config()?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    // Every connection must prove anew who is at the address.
    config.resumption = rustls::client::Resumption::disabled();
    Ok(config)
}

/// Shows no certificate, and records whether the server wanted one.
#[derive(Debug, Default)]
struct Anonymous {
    was_asked: AtomicBool,
}

impl ResolvesClientCert for Anonymous {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.was_asked.store(true, Ordering::Relaxed);
        None
    }

    fn has_certs(&self) -> bool {
        false
    }
}
