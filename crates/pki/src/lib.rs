//! Keys, certificate authorities and client certificates, as PEM texts that Go's libraries read.
//! No error quotes a key or a certificate.

mod derived;
pub mod renewal;
#[cfg(test)]
mod tests;

use std::time::{Duration, SystemTime};

use aws_lc_rs::{
    encoding::AsDer,
    rsa,
    signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, Ed25519KeyPair},
};
pub use derived::derive_authority;
pub use rcgen::DnType;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose,
};
use secrecy::{ExposeSecret, SecretString};
use slipway_api::{Error, Kind, Result};
use time::OffsetDateTime;
use x509_parser::{certificate::X509Certificate, der_parser::parse_der, parse_x509_certificate};

/// A certificate and its private key.
#[derive(Clone, Debug)]
pub struct Pair {
    pub certificate: String,
    pub key: SecretString,
}

const CA_LIFETIME: Duration = Duration::from_secs(87_600 * 3600);
/// Certificates start this much early, for a node whose clock is a little behind.
const BACKDATE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub enum Algorithm {
    Ed25519,
    P256,
    Rsa4096,
}

/// When a certificate starts and ends.
pub type Validity = (SystemTime, SystemTime);

pub fn from_now(lifetime: Duration) -> Result<Validity> {
    let now = SystemTime::now();
    Ok((
        now - BACKDATE,
        now.checked_add(lifetime)
            .ok_or_else(|| Error::invalid("the certificate's lifetime is too long"))?,
    ))
}

/// The start and the end of the first certificate in a PEM text.
pub fn certificate_validity(pem: &str) -> Result<(SystemTime, SystemTime)> {
    let der = der(pem)?;
    let validity = certificate(&der)?.validity().clone();
    Ok((validity.not_before.to_datetime().into(), validity.not_after.to_datetime().into()))
}

/// A new private key as PEM. The labels and inner formats are those that Talos insists on.
pub fn new_key(algorithm: Algorithm) -> Result<SecretString> {
    let generate = || match algorithm {
        Algorithm::Ed25519 => Some(encode(
            "ED25519 PRIVATE KEY",
            Ed25519KeyPair::generate().ok()?.to_pkcs8v1().ok()?.as_ref(),
        )),
        Algorithm::P256 => {
            let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_ASN1_SIGNING).ok()?;
            Some(encode("EC PRIVATE KEY", pair.private_key().as_der().ok()?.as_ref()))
        }
        Algorithm::Rsa4096 => {
            let pkcs8 = rsa::KeyPair::generate(rsa::KeySize::Rsa4096).ok()?.as_der().ok()?;
            // The PKCS#1 key is the third member of the PKCS#8 sequence.
            let (_, wrapper) = parse_der(pkcs8.as_ref()).ok()?;
            Some(encode("RSA PRIVATE KEY", wrapper.as_sequence().ok()?.get(2)?.as_slice().ok()?))
        }
    };
    generate()
        .map(SecretString::from)
        .ok_or_else(|| Error::invalid("could not generate a private key"))
}

pub fn new_authority(algorithm: Algorithm, subject: &[(DnType, &str)]) -> Result<Pair> {
    let key = new_key(algorithm)?;
    let params = authority_params(subject, from_now(CA_LIFETIME)?)?;
    let certificate =
        params.self_signed(&read_key(key.expose_secret())?).map_err(signing_failed)?;
    Ok(Pair { certificate: encode("CERTIFICATE", certificate.der()), key })
}

fn authority_params(subject: &[(DnType, &str)], validity: Validity) -> Result<CertificateParams> {
    let mut params = params(subject, validity)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages.push(KeyUsagePurpose::KeyCertSign);
    params.extended_key_usages.insert(0, ExtendedKeyUsagePurpose::ServerAuth);
    Ok(params)
}

pub fn issue_client(
    ca: &Pair,
    algorithm: Algorithm,
    subject: &[(DnType, &str)],
    validity: Validity,
) -> Result<Pair> {
    check_authority(&ca.certificate, Some(ca.key.expose_secret()))?;
    let issuer = Issuer::from_ca_cert_pem(&ca.certificate, read_key(ca.key.expose_secret())?)
        .map_err(signing_failed)?;
    let key_pem = new_key(algorithm)?;
    let mut params = params(subject, validity)?;
    params.use_authority_key_identifier_extension = true;
    let certificate =
        params.signed_by(&read_key(key_pem.expose_secret())?, &issuer).map_err(signing_failed)?;
    Ok(Pair { certificate: encode("CERTIFICATE", certificate.der()), key: key_pem })
}

/// Checks that a certificate is a CA's, and that the key, if there is one, belongs to it.
pub fn check_authority(certificate_pem: &str, key_pem: Option<&str>) -> Result<()> {
    let der = der(certificate_pem)?;
    let certificate = certificate(&der)?;
    if !certificate.is_ca() {
        return Err(Error::invalid("the certificate is not a CA's"));
    }
    match key_pem.map(read_key).transpose()? {
        Some(key) if key.public_key_raw() != &*certificate.public_key().subject_public_key.data => {
            Err(Error::invalid("the key does not belong to the certificate"))
        }
        _ => Ok(()),
    }
}

/// A key or certificate without what editors and heredocs add: a byte-order mark, CRLF and indents.
pub fn tidy(text: &str) -> String {
    slipway_input::text(text).split('\n').map(str::trim).collect::<Vec<_>>().join("\n")
}

/// The content of the first PEM block, whatever its label.
pub fn der(pem: &str) -> Result<Vec<u8>> {
    pem::parse(pem)
        .map(pem::Pem::into_contents)
        .map_err(|_| Error::invalid("expected a PEM block (-----BEGIN ...)"))
}

pub fn read_key(pem: &str) -> Result<KeyPair> {
    KeyPair::try_from(der(pem)?)
        .map_err(|_| Error::invalid("the key is not an Ed25519, ECDSA or RSA private key"))
}

pub fn certificate(der: &[u8]) -> Result<X509Certificate<'_>> {
    parse_x509_certificate(der)
        .map(|(_, certificate)| certificate)
        .map_err(|_| Error::invalid("not an X.509 certificate"))
}

fn params(
    subject: &[(DnType, &str)],
    (not_before, not_after): Validity,
) -> Result<CertificateParams> {
    let date = |time: SystemTime| {
        let seconds = time.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs();
        OffsetDateTime::from_unix_timestamp(seconds.try_into().ok()?).ok()
    };
    let mut params = CertificateParams::default();
    (params.not_before, params.not_after) = date(not_before)
        .zip(date(not_after))
        .filter(|(start, end)| start < end)
        .ok_or_else(|| {
            Error::invalid(
                "a certificate must end after it starts, between the years 1970 and 9999",
            )
        })?;
    params.distinguished_name = DistinguishedName::new();
    subject.iter().for_each(|(part, text)| params.distinguished_name.push(part.clone(), *text));
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    // A Talos node refuses a client certificate that has any other extended usage.
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    Ok(params)
}

pub fn encode(label: &str, der: &[u8]) -> String {
    pem::encode_config(
        &pem::Pem::new(label, der),
        pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF),
    )
}

fn signing_failed(error: rcgen::Error) -> Error {
    Error::from_cause(Kind::Invalid, error).context("could not sign a certificate")
}
