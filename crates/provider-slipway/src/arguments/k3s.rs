//! What the nodes of a k3s cluster run.

use std::collections::BTreeMap;

use secrecy::{ExposeSecret, SecretString};
use slipway_cluster_k3s::{SHORTEST_TOKEN, check_config};
use slipway_k3s::{External, K3sConfig, K3sDatastore, K3sRole, K3sVersion, Token};
use slipway_plugin::{Diagnostic, Model, Parsed, Path, Result};

use super::names::is_word;

#[derive(Model, Clone, Default)]
pub(crate) struct ClusterK3s {
    /// The name or VM ID of the Proxmox template that each VM is cloned from. It needs cloud-init,
    /// sshd and sudo. Another value replaces each machine. An imported cluster needs it only before
    /// it gets a new machine.
    #[tf(check = is_word)]
    pub template: Option<String>,
    /// The servers' config.yaml. A change restarts k3s on each server in turn, and then on the
    /// agents if they read that setting.
    pub config: Option<Parsed<K3sConfig>>,
    /// More of the same, which plans do not show. A key such as `etcd-s3-secret-key` belongs here.
    #[tf(sensitive)]
    pub secret_config: Option<Parsed<K3sConfig>>,
    /// Keys of `config` that this release does not know, and is to pass on all the same.
    pub extra_config_keys: Option<Vec<String>>,
    /// Variables of every node's service, such as `HTTPS_PROXY`. A change restarts k3s on each node
    /// in turn.
    #[tf(sensitive, check = is_environment)]
    pub environment: Option<BTreeMap<String, String>>,
    /// Whether k3s and its images are sent from the machine that runs the apply. By default, each
    /// node downloads them.
    #[tf(default = false)]
    pub airgap: bool,
    /// The image of kube-vip, which holds `network.vip`. Defaults to `ghcr.io/kube-vip/kube-vip:v1.2.3`.
    pub kube_vip_image: Option<String>,
    /// A database in place of embedded etcd, such as `mysql://k3s:PASSWORD@tcp(db.example.com:3306)/k3s`.
    /// A new cluster then needs `token` too. A change restarts k3s on each server in turn.
    #[tf(check = is_datastore)]
    pub datastore_endpoint: Option<SecretString>,
    /// The CA that signed the database's certificate, as PEM.
    pub datastore_ca_certificate: Option<String>,
    /// The certificate with which the servers log in to the database, as PEM.
    pub datastore_client_certificate: Option<String>,
    /// That certificate's key, as PEM.
    pub datastore_client_key: Option<SecretString>,
    /// The servers' token. Defaults to a new one, and cannot change. With `datastore_endpoint` it is
    /// required, all keys of the cluster follow from it, and it must be 32 or more random characters.
    #[tf(check = is_token)]
    pub token: Option<SecretString>,
}

#[derive(Model, Clone, Default)]
pub(crate) struct PoolK3s {
    /// The name or VM ID of the pool's template. Defaults to the cluster's. Another value replaces
    /// each machine.
    #[tf(check = is_word)]
    pub template: Option<String>,
    /// The agents' config.yaml. A change restarts k3s on each node in turn.
    pub config: Option<Parsed<K3sConfig>>,
    /// More of the same, which plans do not show. A key such as `vpn-auth` belongs here.
    #[tf(sensitive)]
    pub secret_config: Option<Parsed<K3sConfig>>,
    /// Keys of `config` that this release does not know, and is to pass on all the same.
    pub extra_config_keys: Option<Vec<String>>,
    /// Variables of each node's service, beside the cluster's. A change restarts k3s on each node in
    /// turn.
    #[tf(sensitive, check = is_environment)]
    pub environment: Option<BTreeMap<String, String>>,
}

fn is_environment(variables: BTreeMap<String, String>) -> Result<(), String> {
    slipway_k3s::check_environment(&variables).map_err(|cause| format!("{cause}."))
}

fn is_datastore(endpoint: SecretString) -> Result<(), String> {
    slipway_k3s::check_endpoint(endpoint.expose_secret())
        .map(drop)
        .map_err(|cause| format!("{cause}."))
}

fn is_token(token: SecretString) -> Result<(), String> {
    password_of(&token).map(drop)
}

fn password_of(token: &SecretString) -> Result<String, String> {
    let token = token.expose_secret().parse::<Token>();
    token.and_then(|it| it.password().map(String::from)).map_err(|cause| format!("{cause}."))
}

fn at(argument: &str) -> Path {
    Path::default().attribute("k3s").attribute(argument)
}

/// `+k3s1` unless the text says otherwise.
pub fn k3s_version(text: &str) -> Result<K3sVersion, String> {
    let whole = if text.contains('+') { text.into() } else { format!("{}+k3s1", text.trim()) };
    whole.parse().map_err(|cause| format!("{cause}."))
}

type ConfigArgument = Option<Parsed<K3sConfig>>;

fn joined(parts: [&ConfigArgument; 2]) -> K3sConfig {
    let mut whole = K3sConfig::default();
    parts.into_iter().flatten().for_each(|Parsed(part)| whole.extend(part));
    whole
}

fn checked(
    [shown, hidden]: [&ConfigArgument; 2],
    role: K3sRole,
    extra_keys: &Option<Vec<String>>,
) -> Result<()> {
    for (name, part) in [("config", shown), ("secret_config", hidden)] {
        let Some(Parsed(part)) = part else { continue };
        let verdict = check_config(part, role, extra_keys.as_deref().unwrap_or_default());
        verdict.map_err(|why| Diagnostic::invalid(why).at(at(name)))?;
    }
    let is_hidden = |key: &str| hidden.iter().any(|it| it.0.keys().any(|own| own == key));
    for key in shown.iter().flat_map(|it| it.0.keys()) {
        let why = match key {
            _ if is_hidden(key) => format!("`{key}` is in `secret_config` too. Keep one."),
            _ if K3sConfig::is_secret(key) => {
                format!("Plans would show `{key}`. Move it to `secret_config`.")
            }
            _ => continue,
        };
        return Err(Diagnostic::invalid(why).at(at("config")));
    }
    Ok(())
}

impl ClusterK3s {
    pub fn config(&self) -> K3sConfig {
        joined([&self.config, &self.secret_config])
    }

    pub fn port(&self) -> u16 {
        self.config().text("https-listen-port").and_then(|it| it.parse().ok()).unwrap_or(6443)
    }

    /// `None` if the arguments name no database.
    pub fn datastore(&self) -> Option<K3sDatastore> {
        let exposed =
            |it: &Option<SecretString>| it.as_ref().map(|it| it.expose_secret().to_owned());
        Some(K3sDatastore::External(External {
            endpoint: exposed(&self.datastore_endpoint)?,
            ca_certificate: self.datastore_ca_certificate.clone(),
            client_certificate: self.datastore_client_certificate.clone(),
            client_key: exposed(&self.datastore_client_key),
        }))
    }

    pub fn password(&self) -> Option<String> {
        password_of(self.token.as_ref()?).ok()
    }

    pub fn check(&self) -> Result<()> {
        let parts = [&self.datastore_ca_certificate, &self.datastore_client_certificate];
        if self.datastore_endpoint.is_none() && parts.iter().any(|it| it.is_some()) {
            return Err(Diagnostic::invalid(
                "A database's certificates need `datastore_endpoint`.",
            )
            .at(at("datastore_endpoint")));
        }
        if self.datastore_client_certificate.is_some() != self.datastore_client_key.is_some() {
            let detail =
                "Set both `datastore_client_certificate` and `datastore_client_key`, or neither.";
            return Err(Diagnostic::invalid(detail).at(at("datastore_client_key")));
        }
        checked([&self.config, &self.secret_config], K3sRole::Server, &self.extra_config_keys)
    }

    /// What only an imported cluster may leave out.
    pub fn check_new(&self) -> Result<()> {
        if self.template.is_none() {
            return Err(Diagnostic::invalid(
                "Set `template` to the name or VM ID of a Proxmox template.",
            )
            .at(at("template")));
        }
        if self.datastore_endpoint.is_some()
            && self.password().is_none_or(|it| it.len() < SHORTEST_TOKEN)
        {
            let detail = format!(
                "With `datastore_endpoint`, set `token` to {SHORTEST_TOKEN} or more random characters, \
                 and keep it. The database outlives the machines, and only that token opens it."
            );
            return Err(Diagnostic::invalid(detail).at(at("token")));
        }
        Ok(())
    }
}

impl PoolK3s {
    pub fn config(&self) -> K3sConfig {
        joined([&self.config, &self.secret_config])
    }

    pub fn check(&self) -> Result<()> {
        checked([&self.config, &self.secret_config], K3sRole::Agent, &self.extra_config_keys)
    }
}
