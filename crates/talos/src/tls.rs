//! The two ways to talk to a node: verified and with a certificate, or neither.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use rustls::client::ResolvesClientCert;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::CertifiedKey;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use secrecy::ExposeSecret;
use slipway_talos_config::{ClientCredentials, certificate_validity};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::{Address, Error, Kind, Result};

/// The CA that a cluster's nodes must prove themselves under, and our certificate for them.
#[derive(Clone)]
pub struct Identity {
    config: Arc<ClientConfig>,
    expiry: SystemTime,
}

impl Identity {
    pub fn new(credentials: &ClientCredentials) -> Result<Self> {
        let build = || -> Result<Self, Box<dyn std::error::Error>> {
            let mut roots = RootCertStore::empty();
            for authority in CertificateDer::pem_slice_iter(credentials.ca_pem.as_bytes()) {
                roots.add(authority?)?;
            }
            let chain = vec![slipway_pki::der(&credentials.certificate_pem)?.into()];
            // rustls' own PEM reader skips Talos's label, `ED25519 PRIVATE KEY`.
            let key =
                PrivateKeyDer::try_from(slipway_pki::der(credentials.key_pem.expose_secret())?)?;
            let config =
                builder().with_root_certificates(roots).with_client_auth_cert(chain, key)?;
            let (_, expiry) = certificate_validity(&credentials.certificate_pem)?;
            Ok(Self { config: for_grpc(config), expiry })
        };
        build().map_err(|cause| {
            Error::new(Kind::Refused, format!("unusable client credentials: {cause}"))
        })
    }

    pub(crate) fn check_expiry(&self) -> Result<()> {
        if self.expiry > SystemTime::now() {
            return Ok(());
        }
        let ended = humantime::format_rfc3339_seconds(self.expiry);
        Err(Error::new(Kind::Refused, format!("the client certificate expired at {ended}")))
    }
}

pub(crate) enum Trust {
    Verified,
    /// Its certificate is not from our CA, and it asks for none: it has no config yet.
    Maintenance,
}

pub(crate) async fn connect(
    address: &Address,
    identity: &Identity,
) -> Result<(TlsStream<TcpStream>, Trust)> {
    let refusal = match handshake(address, identity.config.clone()).await {
        Ok(stream) => return Ok((stream, Trust::Verified)),
        Err(refusal) => refusal,
    };
    match refusal.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
        )) => {
            let message = format!(
                "its certificate does not name {}; add that to machine.certSANs",
                address.host
            );
            return Err(Error::new(Kind::Unreachable, message));
        }
        Some(rustls::Error::InvalidCertificate(_)) => {}
        _ => return Err(Error::new(Kind::Unreachable, refusal)),
    }
    let stranger = Arc::new(Stranger {
        algorithms: aws_lc_rs::default_provider().signature_verification_algorithms,
        was_asked: AtomicBool::new(false),
    });
    let config = builder().dangerous().with_custom_certificate_verifier(stranger.clone());
    let stream =
        handshake(address, for_grpc(config.with_client_cert_resolver(stranger.clone()))).await;
    if !stranger.was_asked.load(Ordering::Relaxed) {
        return Ok((
            stream.map_err(|cause| Error::new(Kind::Unreachable, cause))?,
            Trust::Maintenance,
        ));
    }
    Err(match refusal.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(
            CertificateError::ExpiredContext { .. } | CertificateError::NotValidYetContext { .. },
        )) => Error::new(Kind::Unreachable, format!("{refusal}; check its clock and this one")),
        _ => Error::new(Kind::Foreign, "it is configured, and its certificate is from another CA"),
    })
}

async fn handshake(
    address: &Address,
    config: Arc<ClientConfig>,
) -> io::Result<TlsStream<TcpStream>> {
    let name = ServerName::try_from(address.host.clone()).map_err(io::Error::other)?;
    let stream = TcpStream::connect((address.host.as_str(), address.port)).await?;
    stream.set_nodelay(true)?;
    TlsConnector::from(config).connect(name, stream).await
}

fn builder() -> rustls::ConfigBuilder<ClientConfig, rustls::WantsVerifier> {
    ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .expect("the default provider has the default versions")
}

fn for_grpc(mut config: ClientConfig) -> Arc<ClientConfig> {
    config.alpn_protocols = vec![b"h2".to_vec()];
    // Every connection must prove anew who is at the address.
    config.resumption = rustls::client::Resumption::disabled();
    Arc::new(config)
}

/// Takes any certificate, shows none, and notes whether the server wanted one.
#[derive(Debug)]
struct Stranger {
    algorithms: WebPkiSupportedAlgorithms,
    was_asked: AtomicBool,
}

impl ResolvesClientCert for Stranger {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.was_asked.store(true, Ordering::Relaxed);
        None
    }

    fn has_certs(&self) -> bool {
        false
    }
}

impl ServerCertVerifier for Stranger {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
