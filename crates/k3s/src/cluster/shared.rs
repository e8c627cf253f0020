//! What all nodes of a cluster share.

use std::collections::BTreeMap;
use std::time::Duration;

use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use slipway_api::{Error, Result};
use slipway_pki::{Algorithm, DnType, Pair};

use crate::{Bundle, K3sAddress, K3sConfig, K3sDatastore, K3sEndpoint, token};

const DEFAULT_PORT: u16 = 6443;

/// Each CA's name, and its file under `server/tls`. k3s makes those that it does not find there.
pub const AUTHORITIES: [(&str, &str); 5] = [
    ("server", "server-ca"),
    ("client", "client-ca"),
    ("request_header", "request-header-ca"),
    ("etcd_peer", "etcd/peer-ca"),
    ("etcd_server", "etcd/server-ca"),
];

/// Its JSON is in users' state, so a new field needs a default.
#[derive(Clone, Serialize, Deserialize)]
pub struct K3sCluster {
    pub name: String,
    pub endpoint: K3sEndpoint,
    pub servers: Vec<K3sAddress>,
    pub datastore: K3sDatastore,
    /// For every server.
    pub config: K3sConfig,
    pub server_password: String,
    pub agent_password: String,
    pub authorities: K3sAuthorities,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct K3sAuthority {
    pub certificate: String,
    pub key: String,
}

/// Holds at least `server` and `client`, and every key belongs to its certificate.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "BTreeMap<String, K3sAuthority>")]
pub struct K3sAuthorities(BTreeMap<String, K3sAuthority>);

impl K3sAuthorities {
    pub fn generate() -> Result<Self> {
        Self::made_by(|subject| {
            slipway_pki::new_authority(Algorithm::P256, &[(DnType::CommonName, subject)])
        })
    }

    /// `seed` gives the secret for each CA's name. The same secrets give the same CAs.
    pub fn derive(seed: impl Fn(&str) -> [u8; 32]) -> Result<Self> {
        Self::made_by(|subject| {
            slipway_pki::derive_authority(&seed(subject), &[(DnType::CommonName, subject)])
        })
    }

    fn made_by(make: impl Fn(&str) -> Result<Pair>) -> Result<Self> {
        let generate = |(name, file): (&str, &str)| {
            let Pair { certificate, key } = make(&format!("k3s-{}", file.replace('/', "-")))?;
            Ok((name.to_owned(), K3sAuthority { certificate, key: key.expose_secret().into() }))
        };
        AUTHORITIES.into_iter().map(generate).collect::<Result<_>>().map(Self)
    }

    pub fn all(&self) -> &BTreeMap<String, K3sAuthority> {
        &self.0
    }

    /// What the API's certificates are checked against.
    pub fn server(&self) -> Bundle {
        self.0["server"].certificate.parse().expect("the certificates were checked")
    }

    pub fn client(&self) -> Bundle {
        self.0["client"].certificate.parse().expect("the certificates were checked")
    }
}

impl TryFrom<BTreeMap<String, K3sAuthority>> for K3sAuthorities {
    type Error = Error;

    fn try_from(mut given: BTreeMap<String, K3sAuthority>) -> Result<Self> {
        for (name, authority) in &mut given {
            if !AUTHORITIES.iter().any(|(known, _)| known == name) {
                let names = AUTHORITIES.map(|(name, _)| name).join(", ");
                return Err(Error::invalid(format!("{name:?} is not one of {names}")));
            }
            *authority =
                authority.clean().map_err(|why| Error::invalid(format!("{name}: {why}")))?;
        }
        match ["server", "client"].into_iter().find(|name| !given.contains_key(*name)) {
            Some(name) => Err(Error::invalid(format!("the {name} CA is missing"))),
            None => Ok(Self(given)),
        }
    }
}

impl K3sAuthority {
    fn clean(&self) -> Result<Self> {
        let certificate = self.certificate.parse::<Bundle>()?.to_string();
        // OpenSSL may put the curve's parameters first.
        let mut blocks =
            pem::parse_many(slipway_pki::tidy(&self.key)).unwrap_or_default().into_iter();
        let Some(key) = blocks.find(|block| block.tag().ends_with("PRIVATE KEY")) else {
            return Err(Error::invalid("expected a private key, as PEM"));
        };
        let key = slipway_pki::encode(key.tag(), key.contents());
        slipway_pki::check_authority(&certificate, Some(&key))?;
        Ok(Self { certificate, key })
    }
}

impl K3sCluster {
    /// The port that each server listens on.
    pub fn port(&self) -> u16 {
        self.config.text("https-listen-port").and_then(|it| it.parse().ok()).unwrap_or(DEFAULT_PORT)
    }

    pub fn url_of(&self, server: &K3sAddress) -> K3sEndpoint {
        K3sEndpoint { host: server.clone(), port: self.port() }
    }

    pub fn server_token(&self) -> String {
        token::full(&self.authorities.server().hash(), "server", &self.server_password)
    }

    pub fn agent_token(&self) -> String {
        token::full(&self.authorities.server().hash(), "node", &self.agent_password)
    }

    /// Signs a client certificate for the API. It comes with the chain of an intermediate CA.
    pub fn issue(&self, user: &str, group: &str, lifetime: Duration) -> Result<Pair> {
        self.issue_by("client", user, group, lifetime)
    }

    pub(crate) fn issue_by(
        &self,
        authority: &str,
        user: &str,
        group: &str,
        lifetime: Duration,
    ) -> Result<Pair> {
        let Some(K3sAuthority { certificate, key }) = self.authorities.0.get(authority).cloned()
        else {
            return Err(Error::invalid(format!("the {authority} CA is missing")));
        };
        let subject = [(DnType::OrganizationName, group), (DnType::CommonName, user)];
        // A server's clock may be behind, above all right after it boots.
        let (start, end) = slipway_pki::from_now(lifetime)?;
        let validity = (start - Duration::from_secs(300), end);
        let ca = Pair { certificate, key: key.into() };
        let mut pair = slipway_pki::issue_client(&ca, Algorithm::P256, &subject, validity)?;
        if ca.certificate.parse::<Bundle>()?.0.len() > 1 {
            pair.certificate.push_str(&ca.certificate);
        }
        Ok(pair)
    }
}
