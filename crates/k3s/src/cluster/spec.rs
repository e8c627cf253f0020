use std::collections::BTreeMap;

use secrecy::{ExposeSecret, SecretString};
use slipway_api::Result;

use super::{K3sAuthorities, K3sAuthority, K3sCluster};
use crate::token::new_password;
use crate::{K3sAddress, K3sConfig, K3sDatastore, K3sEndpoint, Token};

/// A cluster as it is declared. Its secrets are unchecked, and may still have to be generated.
#[derive(Clone)]
pub struct ClusterSpec {
    pub name: String,
    pub endpoint: K3sEndpoint,
    pub servers: Vec<K3sAddress>,
    pub datastore: K3sDatastore,
    pub config: K3sConfig,
    /// Short or full.
    pub token: Option<SecretString>,
    pub agent_token: Option<SecretString>,
    pub authorities: Option<BTreeMap<String, K3sAuthority>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClusterSecret {
    Token,
    AgentToken,
    Authorities,
}

#[derive(Debug)]
pub struct InvalidSecret {
    pub secret: ClusterSecret,
    pub why: String,
}

impl ClusterSpec {
    pub fn generate_missing_secrets(&mut self) -> Result<()> {
        self.token.get_or_insert_with(new_password);
        self.agent_token.get_or_insert_with(new_password);
        if self.authorities.is_none() {
            self.authorities = Some(K3sAuthorities::generate()?.all().clone());
        }
        Ok(())
    }

    /// Checks the secrets, each by itself and against the others.
    pub fn to_cluster(&self) -> Result<K3sCluster, InvalidSecret> {
        let invalid = |secret| move |why| InvalidSecret { secret, why };
        let authorities =
            self.checked_authorities().map_err(invalid(ClusterSecret::Authorities))?;
        let password = |token, secret| password(token, &authorities).map_err(invalid(secret));
        let mut servers = self.servers.clone();
        servers.sort();
        servers.dedup();
        Ok(K3sCluster {
            name: self.name.clone(),
            endpoint: self.endpoint.clone(),
            servers,
            datastore: self.datastore.clone(),
            config: self.config.clone(),
            server_password: password(self.token.as_ref(), ClusterSecret::Token)?,
            agent_password: password(self.agent_token.as_ref(), ClusterSecret::AgentToken)?,
            authorities,
        })
    }

    fn checked_authorities(&self) -> Result<K3sAuthorities, String> {
        let given = self.authorities.clone().unwrap_or_default();
        if self.datastore == K3sDatastore::Etcd && !given.contains_key("etcd_server") {
            return Err("Embedded etcd needs the CA `etcd_server`.".into());
        }
        K3sAuthorities::try_from(given).map_err(|error| error.to_string())
    }
}

fn password(token: Option<&SecretString>, authorities: &K3sAuthorities) -> Result<String, String> {
    let text = token.ok_or("the token is missing")?.expose_secret();
    let token = text.parse::<Token>().map_err(|error| error.to_string())?;
    let ca = authorities.server().to_string();
    if token.ca_hash.as_ref().is_some_and(|hash| hash.select(&ca).is_none()) {
        return Err("This token belongs to a cluster with a different CA. Set \
                    `certificate_authorities` to that cluster's CAs, or import the cluster."
            .into());
    }
    token.password().map(String::from).map_err(|error| error.to_string())
}
