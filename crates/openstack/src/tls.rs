use std::path::PathBuf;

use reqwest::{Certificate, ClientBuilder, Identity};
use secrecy::{ExposeSecret, SecretString};

use crate::{Error, Result};

/// Each certificate and key is PEM, or the path of a PEM file.
pub(crate) struct Tls {
    pub insecure: bool,
    pub ca: Option<String>,
    pub cert: Option<String>,
    pub key: Option<SecretString>,
}

impl Tls {
    pub fn apply(&self, mut http: ClientBuilder) -> Result<ClientBuilder> {
        if let Some(ca) = &self.ca {
            let roots = Certificate::from_pem_bundle(pem(ca, "CA certificate")?.as_bytes());
            let roots = roots.ok().filter(|roots| !roots.is_empty());
            let none = || Error::refused("the CA certificate holds no certificate in PEM form");
            http = http.tls_certs_only(roots.ok_or_else(none)?);
        }
        if self.cert.is_some() || self.key.is_some() {
            let cert = self.cert.as_deref().map(|cert| pem(cert, "client certificate"));
            let key = self.key.as_ref().map(|key| pem(key.expose_secret(), "client key"));
            let both = cert.into_iter().chain(key).collect::<Result<String>>()?;
            http = http.identity(Identity::from_pem(both.as_bytes()).map_err(|_| {
                Error::refused(
                    "`cert` and `key` must be a certificate and its unencrypted key, in PEM form",
                )
            })?);
        }
        Ok(http.tls_danger_accept_invalid_certs(self.insecure))
    }
}

fn pem(setting: &str, what: &str) -> Result<String> {
    let text = if setting.contains("-----BEGIN") {
        setting.to_owned()
    } else {
        let home = setting.strip_prefix("~/").zip(std::env::home_dir());
        let path = home.map_or_else(|| PathBuf::from(setting), |(rest, home)| home.join(rest));
        // Not quoted: what is not a path may be a mangled key.
        let unreadable = |cause| Error::refused(format!("cannot read the {what}'s file: {cause}"));
        std::fs::read_to_string(path).map_err(unreadable)?
    };
    Ok(slipway_pki::tidy(&text) + "\n")
}
