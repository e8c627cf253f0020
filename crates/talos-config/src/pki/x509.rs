//! Keys and certificates in the encodings that Talos uses.

use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::SecretString;
pub use slipway_pki::{Algorithm, Validity};

use crate::{ConfigError, Result};

impl From<slipway_api::Error> for ConfigError {
    fn from(error: slipway_api::Error) -> Self {
        Self::new(error.to_string())
    }
}

pub fn from_now(lifetime: Duration) -> Result<Validity> {
    Ok(slipway_pki::from_now(lifetime)?)
}

/// The start and the end of the first certificate in a PEM text.
pub fn certificate_validity(pem: &str) -> Result<(SystemTime, SystemTime)> {
    Ok(slipway_pki::certificate_validity(pem)?)
}

pub fn new_key(algorithm: Algorithm) -> Result<SecretString> {
    Ok(slipway_pki::new_key(algorithm)?)
}

pub fn check_authority(certificate_pem: &str, key_pem: Option<&str>) -> Result<()> {
    Ok(slipway_pki::check_authority(certificate_pem, key_pem)?)
}

/// The PEM text inside the base64 that configs and state hold.
pub fn decode_pem(base64: &str) -> Result<String> {
    let bytes = BASE64_STANDARD.decode(base64.replace(['\r', '\n'], "")).ok();
    bytes
        .and_then(|bytes| String::from_utf8(bytes).ok())
        .ok_or_else(|| ConfigError::new("expected base64 of a PEM text"))
}

pub fn der(pem: &str) -> Result<Vec<u8>> {
    Ok(slipway_pki::der(pem)?)
}

pub fn read_key(pem: &str) -> Result<rcgen::KeyPair> {
    Ok(slipway_pki::read_key(pem)?)
}
