//! `k3s_cloud_init`.

use humantime::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use slipway_k3s::{
    ConfigScope, Extras, K3sConfig, K3sRole, K3sVersion, Setup, Taint, Token, cloud_init,
};
use slipway_plugin::{
    Context, DataSource, Diagnostic, Model, Parsed, Partial, Path, Result, Set, async_trait,
};

use crate::checks::{self, ProxyArgument, Texts};
use crate::handle::Handle;
use crate::provider::{K3s, failed};

const TOKEN_MANIFEST: &str = "slipway-bootstrap-token";

/// Renders cloud-init user data that installs k3s at a host's first boot, for hosts that SSH cannot
/// reach. The host needs curl. The provider does not upgrade or remove a node that was installed
/// this way. The user data contains the node's token, so the host deletes its own copies and blocks
/// pods from the cloud's metadata service.
#[derive(Model)]
pub struct CloudInit {
    /// The cluster that the node belongs to. Set it to the `handle` of a `k3s_cluster`.
    cluster: Handle,
    /// Whether the node is a k3s server (a control plane) or an agent (a worker).
    #[tf(one_of = &["server", "agent"])]
    role: String,
    /// The k3s version to install, such as `v1.34.3+k3s1`.
    version: Parsed<K3sVersion>,
    /// The name of the Kubernetes Node. Defaults to the host's name.
    #[tf(check = checks::node_name)]
    name: Option<String>,
    /// Lets this server bootstrap the cluster if the cluster responds neither at its `endpoint` nor
    /// at any of its `servers`. Set it on exactly one server, whose user data then contains the
    /// private keys of the CAs. Every other node waits for the cluster.
    #[tf(default = false)]
    initialize: bool,
    /// The node's k3s settings, as YAML in the format of k3s's config.yaml.
    #[tf(sensitive)]
    config: Option<Parsed<K3sConfig>>,
    /// Keys in `config` that a newer k3s has and this provider does not know yet. Listing a key
    /// here lets it pass validation.
    extra_config_keys: Option<Set<String>>,
    /// Registry mirrors and credentials, as YAML in the format of k3s's registries.yaml.
    #[tf(check = checks::registries)]
    registries: Option<SecretString>,
    /// Kubernetes manifests that k3s applies automatically, as a map from file name to YAML. Only a
    /// server accepts this argument.
    #[tf(check = checks::manifests)]
    manifests: Option<Texts>,
    /// The labels that the Node registers with. Labels that a kubelet may not set on its own Node,
    /// such as `node-role.kubernetes.io/worker`, are an error.
    #[tf(check = own_labels)]
    labels: Option<Texts>,
    /// The taints that the Node registers with, each as `key=value:Effect`.
    #[tf(check = checks::taints)]
    taints: Option<Set<Parsed<Taint>>>,
    /// Environment variables for the k3s service. Names that start with `K3S_` are an error; use
    /// `config` for those settings.
    #[tf(check = checks::environment)]
    environment: Option<Texts>,
    /// An HTTP proxy for downloading k3s and pulling images.
    proxy: Option<ProxyArgument>,
    /// A Kubernetes bootstrap token to create in the cluster, for example for `k8sbootstrap_auth`.
    /// Only a server accepts this argument.
    bootstrap_token: Option<BootstrapToken>,
    /// Lets the node's pods reach the cloud's metadata service, where they can read this user data
    /// and the keys in it. Pods with `hostNetwork`, which most cloud controllers use, do not need
    /// this setting.
    #[tf(default = false)]
    allow_pod_metadata_access: bool,
    /// The token from `bootstrap_token`, prefixed with the hash of the cluster's CA:
    /// `K10<hash>::<token>`. Pass it to `k8sbootstrap_auth`, which uses the hash to verify the
    /// server. It is null without `bootstrap_token`.
    #[tf(computed)]
    full_token: Option<SecretString>,
    /// The cloud-config that installs the node. In multipart user data, its lists are appended to
    /// those of the other parts.
    #[tf(computed)]
    user_data: Option<SecretString>,
    /// The shell script that installs the node, for use instead of `user_data`. Run it as root. It
    /// deletes its own file.
    #[tf(computed)]
    script: Option<SecretString>,
}

#[derive(Model)]
pub struct BootstrapToken {
    /// The bootstrap token: 6 lowercase letters or digits, a dot, and 16 more.
    #[tf(check = bootstrap_token)]
    token: SecretString,
    /// A ClusterRole to bind to this token only, such as `cluster-admin`. Without it, no role is
    /// bound.
    cluster_role: Option<String>,
    /// When the token stops working, such as `2030-01-31T12:00:00Z`. Without it, the token never
    /// expires.
    expires_at: Option<Parsed<Timestamp>>,
}

fn bootstrap_token(token: SecretString) -> Result<(), String> {
    let token = token.expose_secret().parse::<Token>();
    let manifest = token.and_then(|it| cloud_init::bootstrap_token_manifest(&it, None, None));
    manifest.map(drop).map_err(|error| error.to_string())
}

fn own_labels(labels: Texts) -> Result<(), String> {
    match labels.keys().find(|key| !slipway_k3s::kubelet_may_set(key)) {
        Some(key) => Err(format!(
            "A kubelet may not set the label {key:?} on its own Node, and would not start. Add \
             the label with kubectl after the node has joined."
        )),
        None => checks::labels(labels),
    }
}

impl BootstrapToken {
    /// The token, and the manifest that makes the API take it.
    fn open(&self) -> slipway_api::Result<(Token, String)> {
        let (token, expiry) = (self.token.expose_secret().parse()?, self.expires_at.as_ref());
        let role = self.cluster_role.as_deref();
        let manifest = cloud_init::bootstrap_token_manifest(&token, role, expiry.map(|it| *it.0))?;
        Ok((token, manifest))
    }
}

#[async_trait]
impl DataSource for CloudInit {
    type Provider = K3s;

    fn validate(config: &Partial<'_, Self>, cx: &Context) {
        let is_agent = config.get(Self::ROLE).is_some_and(|role| role == "agent");
        let scope = if is_agent { ConfigScope::Agent } else { ConfigScope::Server };
        checks::config(config.value(Self::CONFIG), config.get(Self::EXTRA_CONFIG_KEYS), scope, cx);
        let for_servers: [(Path, bool); 3] = [
            (Self::INITIALIZE.into(), config.get(Self::INITIALIZE) == Some(true)),
            (
                Self::MANIFESTS.into(),
                config.value(Self::MANIFESTS).is_some_and(|it| !it.is_empty()),
            ),
            (Self::BOOTSTRAP_TOKEN.into(), config.value(Self::BOOTSTRAP_TOKEN).is_some()),
        ];
        for (path, _) in for_servers.into_iter().filter(|(_, is_set)| is_agent && *is_set) {
            cx.report(Diagnostic::invalid(format!("`{path}` is only for a server.")).at(path));
        }
    }

    async fn read(self, k3s: &K3s, _: &Context) -> Result<Self> {
        let mut manifests = self.manifests.clone().unwrap_or_default();
        let (cluster, mut full_token) = (self.cluster.open()?.cluster, None);
        if let Some(bootstrap) = &self.bootstrap_token {
            let (token, manifest) = bootstrap.open().map_err(failed("Invalid bootstrap token"))?;
            manifests.insert(TOKEN_MANIFEST.into(), manifest);
            full_token = Some(cloud_init::full_token(&cluster, &token));
        }
        let setup = Setup {
            cluster,
            role: if self.role == "agent" { K3sRole::Agent } else { K3sRole::Server },
            name: self.name.clone(),
            address: None,
            config: self.config.clone().map(|it| it.0).unwrap_or_default(),
            registries: self.registries.as_ref().map(|it| it.expose_secret().into()),
            environment: self.environment.clone().unwrap_or_default(),
            proxy: self.proxy.as_ref().map(Into::into),
            extras: Extras {
                manifests,
                labels: self.labels.clone().unwrap_or_default(),
                taints: self.taints.iter().flat_map(|it| &it.0).map(|it| it.0.clone()).collect(),
            },
        };
        setup.check().map_err(|error| Diagnostic::invalid(error).at(Self::CONFIG))?;
        let release = k3s.engine.releases.url(*self.version).ok_or_else(|| {
            let detail = "The provider's `release_url` is a local directory, but a host that \
                          installs k3s at boot needs a URL to download it from. Set \
                          `release_url` to an HTTP or HTTPS mirror.";
            Diagnostic::error("k3s_cloud_init needs a release URL", detail)
        })?;
        let first_boot = cloud_init::FirstBoot {
            may_bootstrap: self.initialize,
            allows_pod_metadata_access: self.allow_pod_metadata_access,
        };
        let script = cloud_init::install_script(&setup, *self.version, &release, first_boot);
        let user_data = Some(cloud_init::user_data(&script).into());
        Ok(Self { user_data, script: Some(script.into()), full_token, ..self })
    }
}
