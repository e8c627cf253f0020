//! The TLS rules of a node's APIs.

use std::sync::Arc;

use anyhow::Result;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, RootCertStore, ServerConfig,
    SignatureScheme,
};

use crate::pki::{Authority, Identity, Subject};

/// How a node's API presents itself, and whom it lets in.
pub(crate) struct ApiTls {
    pub server: Arc<ServerConfig>,
    /// The CA behind the server's certificate; `None` for the throwaway one of maintenance mode.
    pub issuer: Option<CertificateDer<'static>>,
    pub trusted: Vec<CertificateDer<'static>>,
    /// The names and addresses in the server's certificate.
    pub hosts: Vec<String>,
}

impl ApiTls {
    pub fn maintenance(mut hosts: Vec<String>) -> Result<Self> {
        let name = "maintenance-service.talos.dev";
        hosts.push(name.to_owned());
        let subject = Subject { name, hosts: hosts.clone(), ..Subject::default() };
        let identity = Authority::throwaway()?.issue(subject)?;
        let server = server(&identity, WebPkiClientVerifier::no_client_auth())?;
        Ok(Self { server, issuer: None, trusted: Vec::new(), hosts })
    }

    pub fn mutual(
        identity: &Identity,
        hosts: Vec<String>,
        issuer: CertificateDer<'static>,
        trusted: Vec<CertificateDer<'static>>,
    ) -> Result<Self> {
        let chains = WebPkiClientVerifier::builder_with_provider(roots(&trusted)?, provider());
        let server = server(identity, Arc::new(OnlyClientAuth(chains.build()?)))?;
        Ok(Self { server, issuer: Some(issuer), trusted, hosts })
    }

    pub fn trusts(&self, other: &Self) -> bool {
        other.issuer.as_ref().is_some_and(|issuer| self.trusted.contains(issuer))
    }
}

/// The roles of a client are the organizations in its certificate.
pub(crate) fn roles(certificate: &CertificateDer) -> Vec<String> {
    let Ok((_, parsed)) = x509_parser::parse_x509_certificate(certificate) else {
        return Vec::new();
    };
    let organizations = parsed.subject().iter_organization();
    organizations.filter_map(|value| value.as_str().ok()).map(str::to_owned).collect()
}

pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

pub(crate) fn roots(certificates: &[CertificateDer<'static>]) -> Result<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates {
        roots.add(certificate.clone())?;
    }
    Ok(Arc::new(roots))
}

pub(crate) fn mutual_http1(
    identity: &Identity,
    trusted: &[CertificateDer<'static>],
) -> Result<Arc<ServerConfig>> {
    let clients = WebPkiClientVerifier::builder_with_provider(roots(trusted)?, provider());
    let mut config = server(identity, clients.build()?)?;
    Arc::make_mut(&mut config).alpn_protocols.clear();
    Ok(config)
}

fn server(identity: &Identity, clients: Arc<dyn ClientCertVerifier>) -> Result<Arc<ServerConfig>> {
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(clients)
        .with_single_cert(vec![identity.certificate.clone()], identity.key())?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok(Arc::new(config))
}

/// Talos wants clientAuth and no other extended usage, so that a node's own certificate, which
/// the same CA signs, cannot be used to log in.
#[derive(Debug)]
struct OnlyClientAuth(Arc<dyn ClientCertVerifier>);

fn is_only_for_clients(certificate: &CertificateDer) -> Option<bool> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
    let usage = parsed.extended_key_usage().ok()??.value;
    let others = [
        usage.any,
        usage.server_auth,
        usage.code_signing,
        usage.email_protection,
        usage.time_stamping,
        usage.ocsp_signing,
    ];
    Some(usage.client_auth && !others.contains(&true))
}

impl ClientCertVerifier for OnlyClientAuth {
    fn verify_client_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        now: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        let verified = self.0.verify_client_cert(leaf, intermediates, now)?;
        match is_only_for_clients(leaf) {
            Some(true) => Ok(verified),
            // Sends the alert that Go sends here: bad certificate.
            _ => Err(CertificateError::BadEncoding.into()),
        }
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.0.root_hint_subjects()
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
