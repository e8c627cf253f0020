use std::time::{Duration, SystemTime};

use rcgen::DnType::{CommonName, OrganizationName};
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use super::{
    ClientCredentials, Secrets,
    x509::{self, Algorithm},
};
use crate::{
    ConfigError, Result, error::Path, network::check_endpoint, schema::Decoder, value::Value, yaml,
};

/// A kubeconfig, and what its current context holds.
#[derive(Clone, Debug)]
pub struct Kubeconfig {
    /// The whole file.
    pub raw: SecretString,
    /// The API server's URL.
    pub host: String,
    pub credentials: ClientCredentials,
}

impl Kubeconfig {
    /// Reads a kubeconfig whose current context embeds its CA, certificate and key, as Talos' do.
    pub fn parse(text: &str) -> Result<Self> {
        let file = Decoder::default().verbatim(&yaml::read_one(text)?, &Path::Root(""));
        let find = |list: &str, name: &Value| {
            let entry = file
                .key(&format!("{list}s"))
                .items()
                .iter()
                .find(|entry| entry.key("name") == name);
            let entry = entry.filter(|_| !name.is_null()).map(|entry| entry.key(list));
            entry
                .ok_or_else(|| ConfigError::new(format!("the kubeconfig lacks its current {list}")))
        };
        let context = find("context", file.key("current-context"))?;
        let (cluster, user) =
            (find("cluster", context.key("cluster"))?, find("user", context.key("user"))?);
        fn required<'a>(entry: &'a Value, key: &str) -> Result<&'a str> {
            entry.key(key).text().ok_or_else(|| {
                ConfigError::new("is missing from the kubeconfig's current context").at(key)
            })
        }
        Ok(Self {
            raw: text.into(),
            host: required(cluster, "server")?.to_owned(),
            credentials: ClientCredentials::from_base64(
                required(cluster, "certificate-authority-data")?,
                required(user, "client-certificate-data")?,
                required(user, "client-key-data")?,
            )?,
        })
    }
}

impl Secrets {
    /// Issues a `system:masters` kubeconfig that ends `lifetime` from now.
    pub fn admin_kubeconfig(
        &self,
        cluster_name: &str,
        endpoint: &str,
        lifetime: Duration,
    ) -> Result<Kubeconfig> {
        let (not_before, not_after) = x509::from_now(lifetime)?;
        self.admin_kubeconfig_between(cluster_name, endpoint, not_before, not_after)
    }

    pub fn admin_kubeconfig_between(
        &self,
        cluster_name: &str,
        endpoint: &str,
        not_before: SystemTime,
        not_after: SystemTime,
    ) -> Result<Kubeconfig> {
        check_endpoint(endpoint).map_err(|error| error.at("endpoint"))?;
        let subject = [(OrganizationName, "system:masters"), (CommonName, "admin")];
        let credentials = self
            .certs
            .k8s
            .issue_client(Algorithm::P256, &subject, (not_before, not_after))
            .map_err(|error| error.at("certs.k8s"))?;
        let (ca, certificate, key) = credentials.to_base64();
        let admin = format!("admin@{cluster_name}");
        let file = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{ "name": cluster_name, "cluster": { "server": endpoint, "certificate-authority-data": ca } }],
            "users": [{
                "name": admin,
                "user": { "client-certificate-data": certificate, "client-key-data": key.expose_secret() },
            }],
            "contexts": [{ "name": admin, "context": { "cluster": cluster_name, "namespace": "default", "user": admin } }],
            "current-context": admin,
        });
        Ok(Kubeconfig {
            raw: yaml::write(&Value::from(&file)).into(),
            host: endpoint.to_owned(),
            credentials,
        })
    }
}
