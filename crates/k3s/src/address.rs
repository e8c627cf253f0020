use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use slipway_api::{Error, Result};
use url::Url;

/// A host's name, or its IP address without brackets.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct K3sAddress(String);

/// The HTTPS URL of a cluster, without a path.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct K3sEndpoint {
    pub host: K3sAddress,
    pub port: u16,
}

/// Whether a text is a name that Kubernetes takes for most objects.
pub fn is_dns_name(text: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    text.len() <= 253 && text.split('.').all(is_label)
}

impl K3sAddress {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// `None` for a name.
    pub fn ip(&self) -> Option<IpAddr> {
        self.0.parse().ok()
    }
}

impl FromStr for K3sAddress {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let clean = text.trim().to_ascii_lowercase();
        let is_numeric = clean.bytes().all(|b| b.is_ascii_digit() || b == b'.');
        match clean.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(ip) => Ok(Self(ip.to_string())),
            Err(_) if !is_numeric && is_dns_name(&clean.replace('_', "a")) => Ok(Self(clean)),
            Err(_) => Err(Error::invalid(format!(
                "{text:?} is not an IP address or a host name; leave out any scheme, port or \
                 prefix length"
            ))),
        }
    }
}

impl fmt::Display for K3sAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl FromStr for K3sEndpoint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_bare = |url: &Url| {
            (url.scheme(), url.username(), url.password()) == ("https", "", None)
                && (url.path(), url.query(), url.fragment()) == ("/", None, None)
        };
        let Some(url) = Url::parse(text).ok().filter(is_bare) else {
            return Err(Error::invalid(
                "expected a URL like \"https://192.0.2.10:6443\", without a path",
            ));
        };
        let host = url.host_str().unwrap_or_default().parse()?;
        Ok(Self { host, port: url.port().unwrap_or(443) })
    }
}

impl fmt::Display for K3sEndpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.0.contains(':') {
            true => write!(f, "https://[{}]:{}", self.host, self.port),
            false => write!(f, "https://{}:{}", self.host, self.port),
        }
    }
}
