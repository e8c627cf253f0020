use std::path::PathBuf;

use secrecy::{ExposeSecret, SecretString};
use slipway_api::tls::{ClientIdentity, ServerTrust, TlsSettings};
use slipway_api::{Error, Kind, Result};

/// Each certificate and key is PEM, or the path of a PEM file.
pub(crate) struct Tls {
    pub insecure: bool,
    pub ca: Option<String>,
    pub cert: Option<String>,
    pub key: Option<SecretString>,
    /// What `~/` in a path stands for.
    pub home: Option<PathBuf>,
}

impl Tls {
    pub fn read(&self) -> Result<TlsSettings> {
        let authorities = self.ca.as_deref().map(|ca| self.authorities(ca)).transpose()?;
        let trust = if self.insecure { ServerTrust::Any } else { authorities.unwrap_or_default() };
        Ok(TlsSettings { trust, identity: self.identity()?, tls13_only: false })
    }

    fn authorities(&self, ca: &str) -> Result<ServerTrust> {
        ServerTrust::from_pem(&self.pem(ca, "CA certificate")?).map_err(|error| {
            error.with_message(
                "the CA certificate (`cacert_file` or OS_CACERT) is not in PEM format",
            )
        })
    }

    fn identity(&self) -> Result<Option<ClientIdentity>> {
        if self.cert.is_none() && self.key.is_none() {
            return Ok(None);
        }
        let cert = self.cert.as_deref().map(|cert| self.pem(cert, "client certificate"));
        let key = self.key.as_ref().map(|key| self.pem(key.expose_secret(), "client key"));
        let (cert, key) =
            (cert.transpose()?.unwrap_or_default(), key.transpose()?.unwrap_or_default());
        ClientIdentity::from_pem(&cert, &key).map(Some).map_err(|error| {
            error.with_message(
                "`cert` and `key` must be a certificate and its unencrypted private key, both in \
                 PEM format",
            )
        })
    }

    fn pem(&self, setting: &str, what: &str) -> Result<String> {
        if setting.contains("-----BEGIN") {
            return Ok(slipway_pki::tidy(setting));
        }
        let home = setting.strip_prefix("~/").zip(self.home.as_ref());
        let path = home.map_or_else(|| PathBuf::from(setting), |(rest, home)| home.join(rest));
        // Not quoted: what is not a path may be a mangled key.
        let text = slipway_input::read(path).map_err(|cause| {
            Error::from_cause(Kind::Invalid, cause)
                .context(format!("cannot read the {what}'s file"))
        })?;
        Ok(slipway_pki::tidy(&text))
    }
}
