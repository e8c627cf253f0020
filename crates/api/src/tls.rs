//! The TLS set-up of every client.

use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, OtherError, RootCertStore,
    SignatureScheme,
};
use rustls_platform_verifier::Verifier;

use crate::{Error, Kind, Result, causes};

#[derive(Default)]
pub struct TlsSettings {
    pub trust: ServerTrust,
    pub identity: Option<ClientIdentity>,
    pub tls13_only: bool,
}

/// Whose certificates a server may show.
#[derive(Clone, Default)]
pub enum ServerTrust {
    /// The system's roots, which are loaded at the first handshake because that is slow.
    #[default]
    System,
    /// These authorities, and not the system's.
    Authorities(Vec<CertificateDer<'static>>),
    /// Nothing is verified.
    Any,
}

/// A client certificate, with its chain and its key.
pub struct ClientIdentity {
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
}

impl ServerTrust {
    /// Trusts the authorities in a PEM text, which must hold at least one.
    pub fn from_pem(pem: &str) -> Result<Self> {
        certificates(pem).map(Self::Authorities)
    }
}

impl ClientIdentity {
    /// Either text may hold both parts.
    pub fn from_pem(certificate: &str, key: &str) -> Result<Self> {
        // Talos gives a PKCS#8 key a label of its own, which the PEM reader would skip.
        let both = format!("{certificate}\n{key}").replace("ED25519 PRIVATE KEY", "PRIVATE KEY");
        // The reader's errors can quote the key, so they are not kept.
        let key = PrivateKeyDer::pem_slice_iter(both.as_bytes()).filter_map(Result::ok).last();
        let key = key.ok_or_else(|| Error::invalid("found no unencrypted key in PEM form"))?;
        Ok(Self { chain: certificates(&both)?, key })
    }
}

fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
    let all = all.ok().filter(|all| !all.is_empty());
    all.ok_or_else(|| Error::invalid("found no certificate in PEM form"))
}

impl TlsSettings {
    /// The caller sets what belongs to its protocol, such as `alpn_protocols`.
    pub fn config(self) -> Result<ClientConfig> {
        let unusable = |cause: rustls::Error| Error::from_cause(Kind::Invalid, cause);
        let provider = Arc::new(aws_lc_rs::default_provider());
        let versions =
            if self.tls13_only { &[&rustls::version::TLS13][..] } else { rustls::ALL_VERSIONS };
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(versions)
            .map_err(unusable)?;
        let builder = match self.trust {
            ServerTrust::Authorities(authorities) => {
                let mut roots = RootCertStore::empty();
                authorities.into_iter().try_for_each(|it| roots.add(it)).map_err(unusable)?;
                builder.with_root_certificates(roots)
            }
            ServerTrust::System => {
                let verifier = SystemRoots { provider, loaded: OnceLock::new() };
                builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
            }
            ServerTrust::Any => {
                builder.dangerous().with_custom_certificate_verifier(Arc::new(AcceptAny(provider)))
            }
        };
        match self.identity {
            Some(ClientIdentity { chain, key }) => {
                builder.with_client_auth_cert(chain, key).map_err(unusable)
            }
            None => Ok(builder.with_no_client_auth()),
        }
    }
}

/// Why we refused the server's certificate, if that is what caused `error`.
pub fn certificate_error<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> Option<&'a CertificateError> {
    causes(error).find_map(|cause| match cause.downcast_ref() {
        Some(rustls::Error::InvalidCertificate(why)) => Some(why),
        _ => None,
    })
}

/// Why a certificate is not trusted. For the commonest reasons, rustls prints only their names.
pub fn describe_certificate_error(why: &CertificateError) -> String {
    match why {
        CertificateError::UnknownIssuer => "it is signed by an unknown CA".into(),
        CertificateError::BadSignature => "its signature does not match the expected CA".into(),
        other => other.to_string(),
    }
}

/// Whether either side refused the other's certificate.
pub(crate) fn is_distrust(error: &(dyn std::error::Error + 'static)) -> bool {
    use rustls::AlertDescription as Alert;
    causes(error).filter_map(|cause| cause.downcast_ref()).any(|cause| {
        matches!(
            cause,
            rustls::Error::InvalidCertificate(_)
                | rustls::Error::NoCertificatesPresented
                | rustls::Error::AlertReceived(
                    Alert::BadCertificate
                        | Alert::CertificateExpired
                        | Alert::CertificateRequired
                        | Alert::CertificateRevoked
                        | Alert::CertificateUnknown
                        | Alert::UnknownCA
                        | Alert::UnsupportedCertificate
                )
        )
    })
}

#[derive(Debug)]
struct SystemRoots {
    provider: Arc<CryptoProvider>,
    loaded: OnceLock<Result<Verifier, rustls::Error>>,
}

impl ServerCertVerifier for SystemRoots {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.loaded.get_or_init(|| Verifier::new(self.provider.clone())) {
            Ok(roots) => roots.verify_server_cert(certificate, intermediates, name, ocsp, now),
            // A system without roots trusts nobody, and waiting will not change that.
            Err(cause) => Err(CertificateError::Other(OtherError(Arc::new(cause.clone()))).into()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls12_signature(message, certificate, signature, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls13_signature(message, certificate, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

/// It skips signatures too: one by an unverified key proves nothing, and checking it would shut
/// out servers whose certificates rustls cannot parse.
#[derive(Debug)]
struct AcceptAny(Arc<CryptoProvider>);

impl ServerCertVerifier for AcceptAny {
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
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        use SignatureScheme::{ECDSA_SHA1_Legacy, ED448, RSA_PKCS1_SHA1};
        let usual = self.0.signature_verification_algorithms.supported_schemes();
        [usual, vec![ED448, RSA_PKCS1_SHA1, ECDSA_SHA1_Legacy]].concat()
    }
}
