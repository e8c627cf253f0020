//! What the nodes of a k3s cluster run.

use std::collections::BTreeMap;

use secrecy::{ExposeSecret, SecretString};
use slipway_cluster_k3s::{SHORTEST_TOKEN, check_config};
use slipway_k3s::{External, K3sConfig, K3sDatastore, K3sRole, K3sVersion, Token};
use slipway_plugin::{Diagnostic, Model, Parsed, Path, Result};

use super::names::is_word;

#[derive(Model, Clone, Default)]
pub(crate) struct ClusterK3s {
    /// The name or VM ID of the Proxmox template that each VM is cloned from. The template needs
    /// cloud-init, sshd and sudo. A new cluster requires it. Without it, an imported cluster works
    /// until it needs a new VM. A change replaces each VM, except imported VMs when the template is
    /// first set. Rebuilding a template under the same name replaces nothing.
    #[tf(check = is_word)]
    pub template: Option<String>,
    /// The contents of config.yaml on the servers, as YAML. Pools do not inherit it. A change
    /// restarts k3s on each server, one at a time, and then on the agents if they read that
    /// setting. Changing `data-dir`, `snapshotter`, `flannel-iface` or the kubelet's `root-dir`
    /// replaces each server's VM. The plan fails if you change a key that a running cluster cannot
    /// change, such as `cluster-cidr`.
    pub config: Option<Parsed<K3sConfig>>,
    /// Keys of the servers' config.yaml that plans must not show. Put keys that hold a secret here,
    /// such as `etcd-s3-secret-key`. A change has the same effect as a change of `config`.
    #[tf(sensitive)]
    pub secret_config: Option<Parsed<K3sConfig>>,
    /// Keys in `config` or `secret_config` that this release of Slipway does not know, such as
    /// those of a newer k3s. The plan rejects an unknown key unless it is listed here. A change
    /// affects only that check.
    pub extra_config_keys: Option<Vec<String>>,
    /// Environment variables of the k3s service on every node, including those of pools, such as
    /// `HTTPS_PROXY`. A change restarts k3s on each node, one at a time.
    #[tf(sensitive, check = is_environment)]
    pub environment: Option<BTreeMap<String, String>>,
    /// Whether Slipway uploads k3s and its container images to each node from the machine that runs
    /// the apply. If `false`, each node downloads them itself. A change updates each node, one at a
    /// time.
    #[tf(default = false)]
    pub airgap: bool,
    /// The container image of kube-vip, which announces `network.vip`. Defaults to
    /// `ghcr.io/kube-vip/kube-vip:v1.2.3`. A change updates the kube-vip DaemonSet.
    pub kube_vip_image: Option<String>,
    /// The URL of an external database to use instead of embedded etcd, such as
    /// `mysql://k3s:PASSWORD@tcp(db.example.com:3306)/k3s`. A new cluster then also needs `token`.
    /// Without it, a new cluster uses embedded etcd. A change restarts k3s on each server, one at a
    /// time. The plan fails if you change the kind of datastore.
    #[tf(check = is_datastore)]
    pub datastore_endpoint: Option<SecretString>,
    /// The certificate of the CA that signed the external database's certificate, as PEM. A change
    /// restarts k3s on each server, one at a time.
    pub datastore_ca_certificate: Option<String>,
    /// The client certificate with which the servers authenticate to the external database, as PEM.
    /// A change restarts k3s on each server, one at a time.
    pub datastore_client_certificate: Option<String>,
    /// The private key of `datastore_client_certificate`, as PEM. A change restarts k3s on each
    /// server, one at a time.
    pub datastore_client_key: Option<SecretString>,
    /// The k3s server token. Defaults to a random token. With `datastore_endpoint` it is required,
    /// and must be 32 or more random characters, because all of the cluster's keys are derived from
    /// it. Changing it makes the plan fail.
    #[tf(check = is_token)]
    pub token: Option<SecretString>,
}

#[derive(Model, Clone, Default)]
pub(crate) struct PoolK3s {
    /// The name or VM ID of the Proxmox template that the pool's VMs are cloned from. Defaults to
    /// the cluster's `k3s.template`. A change replaces each VM, except imported VMs when a template
    /// is first set.
    #[tf(check = is_word)]
    pub template: Option<String>,
    /// The contents of config.yaml on the pool's agents, as YAML. A change restarts k3s on each
    /// node, one at a time. Changing `data-dir`, `snapshotter`, `flannel-iface` or the kubelet's
    /// `root-dir` replaces each VM.
    pub config: Option<Parsed<K3sConfig>>,
    /// Keys of the agents' config.yaml that plans must not show. Put keys that hold a secret here,
    /// such as `vpn-auth`. A change has the same effect as a change of `config`.
    #[tf(sensitive)]
    pub secret_config: Option<Parsed<K3sConfig>>,
    /// Keys in `config` or `secret_config` that this release of Slipway does not know, such as
    /// those of a newer k3s. The plan rejects an unknown key unless it is listed here. A change
    /// affects only that check.
    pub extra_config_keys: Option<Vec<String>>,
    /// Environment variables of the k3s service on the pool's nodes, in addition to the cluster's
    /// `k3s.environment`. A change restarts k3s on each node, one at a time.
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
            _ if is_hidden(key) => format!(
                "`{key}` is set in both `config` and `secret_config`. Remove it from one of them."
            ),
            _ if K3sConfig::is_secret(key) => {
                format!(
                    "`{key}` holds a secret, and plans show `config`. Move it to `secret_config`."
                )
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
                "The `datastore_` certificates are for an external database. Set \
                 `datastore_endpoint` too, or remove them.",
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
                "With `datastore_endpoint`, set `token` to {SHORTEST_TOKEN} or more random \
                 characters, and store it safely. The database outlives the VMs, and new servers \
                 can read it only with that token."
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
