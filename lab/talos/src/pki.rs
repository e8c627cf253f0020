//! Certificates issued from the authorities in a machine config.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256, PKCS_ED25519, PublicKeyData,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use time::OffsetDateTime;

use crate::config::KeyMaterial;

pub(crate) const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
const CLOCK_SKEW: Duration = Duration::from_secs(10);
/// Talos picks the parser by the label, and knows no plain `PRIVATE KEY`.
const KEY_LABELS: [&str; 3] = ["RSA PRIVATE KEY", "EC PRIVATE KEY", "ED25519 PRIVATE KEY"];

pub(crate) struct Authority {
    issuer: Issuer<'static, KeyPair>,
}

/// Whom a certificate is for. One with no `hosts` is a client's.
#[derive(Default)]
pub(crate) struct Subject<'a> {
    pub name: &'a str,
    pub group: Option<&'a str>,
    pub hosts: Vec<String>,
    /// A server that also dials its peers.
    pub peer: bool,
    pub lifetime: Option<Duration>,
}

#[derive(Clone)]
pub(crate) struct Identity {
    pub certificate: CertificateDer<'static>,
    pub pkcs8: Vec<u8>,
}

impl Authority {
    /// `field` is where the config holds the material, for errors.
    pub fn load(material: &KeyMaterial, field: &str) -> Result<Self> {
        let load = || {
            let certificate = certificate(&material.crt)?;
            let key = KeyPair::try_from(private_key(&material.key)?.contents())?;
            let (_, parsed) = x509_parser::parse_x509_certificate(&certificate)?;
            ensure!(
                *parsed.public_key().subject_public_key.data == *key.der_bytes(),
                "x509: provided PrivateKey doesn't match parent's PublicKey"
            );
            Ok(Self { issuer: Issuer::from_ca_cert_der(&certificate, key)? })
        };
        load().with_context(|| format!("failed to load {field}"))
    }

    pub fn throwaway() -> Result<Self> {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Ok(Self { issuer: Issuer::new(params, KeyPair::generate_for(&PKCS_ED25519)?) })
    }

    pub fn issue(&self, subject: Subject) -> Result<Identity> {
        let is_server = !subject.hosts.is_empty();
        let mut params = CertificateParams::new(subject.hosts)?;
        params.distinguished_name = DistinguishedName::new();
        if let Some(group) = subject.group {
            params.distinguished_name.push(DnType::OrganizationName, group);
        }
        params.distinguished_name.push(DnType::CommonName, subject.name);
        let now = OffsetDateTime::now_utc();
        params.not_before = now - CLOCK_SKEW;
        params.not_after = now + subject.lifetime.unwrap_or(YEAR);
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        if is_server {
            params.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
        }
        if !is_server || subject.peer {
            params.extended_key_usages.push(ExtendedKeyUsagePurpose::ClientAuth);
        }
        let is_ed25519 = self.issuer.key().algorithm() == &PKCS_ED25519;
        let key = KeyPair::generate_for(if is_ed25519 {
            &PKCS_ED25519
        } else {
            &PKCS_ECDSA_P256_SHA256
        })?;
        let certificate = params.signed_by(&key, &self.issuer)?.der().clone();
        Ok(Identity { certificate, pkcs8: key.serialize_der() })
    }
}

impl Identity {
    pub fn key(&self) -> PrivateKeyDer<'static> {
        PrivateKeyDer::Pkcs8(self.pkcs8.clone().into())
    }

    pub fn certificate_pem(&self) -> String {
        certificates_pem(std::slice::from_ref(&self.certificate))
    }

    pub fn key_pem(&self) -> String {
        to_pem("PRIVATE KEY", &self.pkcs8)
    }
}

/// Reads a certificate as a config holds it: base64 of PEM.
pub(crate) fn certificate(encoded: &str) -> Result<CertificateDer<'static>> {
    Ok(pem_block(encoded)?.into_contents().into())
}

pub(crate) fn private_key(encoded: &str) -> Result<pem::Pem> {
    let block = pem_block(encoded)?;
    ensure!(KEY_LABELS.contains(&block.tag()), "unsupported key type: {:?}", block.tag());
    Ok(block)
}

fn pem_block(encoded: &str) -> Result<pem::Pem> {
    let text = BASE64_STANDARD.decode(encoded.replace(['\r', '\n'], "")).ok();
    text.and_then(|text| pem::parse(text).ok()).context("failed to parse PEM block")
}

pub(crate) fn certificates_pem(certificates: &[CertificateDer]) -> String {
    certificates.iter().map(|certificate| to_pem("CERTIFICATE", certificate)).collect()
}

pub(crate) fn to_pem(label: &str, der: &[u8]) -> String {
    let unix = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    pem::encode_config(&pem::Pem::new(label, der), unix)
}
