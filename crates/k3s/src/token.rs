//! The tokens of k3s: a password or a bootstrap token, alone or after the hash of the server's CA.

use std::str::FromStr;

use rand::distr::{Alphanumeric, SampleString};
use secrecy::{ExposeSecret, SecretString};
use slipway_api::{Error, Result};

use crate::CaHash;

const PREFIX: &str = "K10";

pub struct Token {
    pub ca_hash: Option<CaHash>,
    /// `server` or `node`, in a full token with a password.
    pub user: Option<String>,
    pub secret: SecretString,
}

impl Token {
    /// The ID and the secret, if this is a bootstrap token.
    pub fn bootstrap_parts(&self) -> Option<(&str, &str)> {
        let is_part = |part: &str, length| {
            part.len() == length && part.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9'))
        };
        let (id, secret) = self.secret.expose_secret().split_once('.')?;
        (is_part(id, 6) && is_part(secret, 16)).then_some((id, secret))
    }

    /// The password that servers or agents join with.
    pub fn password(&self) -> Result<&str> {
        let password = self.secret.expose_secret();
        if self.bootstrap_parts().is_some() {
            return Err(Error::invalid(
                "k3s would mistake this for a bootstrap token (6 characters, a dot, and 16 \
                 more); choose a token of another form",
            ));
        }
        if password.starts_with(PREFIX) {
            return Err(Error::invalid(
                "k3s would mistake a password that starts with K10 for a full token; choose \
                 another",
            ));
        }
        Ok(password)
    }
}

impl FromStr for Token {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = slipway_input::text(text).trim();
        if text.is_empty() || !text.bytes().all(|b| b.is_ascii_graphic()) {
            return Err(Error::invalid("a token must be visible ASCII characters, without spaces"));
        }
        let Some(rest) = text.strip_prefix(PREFIX) else {
            return Ok(Self { ca_hash: None, user: None, secret: text.into() });
        };
        let full = rest.split_once("::").and_then(|(hash, credential)| {
            let (user, secret) = match credential.split_once(':') {
                Some((user, password)) => (Some(user.to_owned()), password),
                None => (None, credential),
            };
            let ca_hash = hash.parse().ok().filter(|_| !secret.is_empty())?;
            Some(Self { ca_hash: Some(ca_hash), user, secret: secret.into() })
        });
        match full {
            Some(token) => Ok(token),
            None => Err(Error::invalid(
                "a token that starts with K10 must be K10<64 hex digits>::<secret>",
            )),
        }
    }
}

/// Has no capitals, so it cannot start like a full token.
pub fn new_password() -> SecretString {
    Alphanumeric.sample_string(&mut rand::rng(), 48).to_ascii_lowercase().into()
}

pub(crate) fn full(hash: &CaHash, user: &str, password: &str) -> String {
    format!("{PREFIX}{hash}::{user}:{password}")
}
