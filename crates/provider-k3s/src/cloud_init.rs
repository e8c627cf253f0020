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

/// User data that installs k3s at the first boot, for a host that SSH cannot reach. The host needs
/// curl. Such a node is not upgraded or removed by the provider. The user data holds the node's
/// token, so the host deletes its copies, and keeps pods from the metadata service.
#[derive(Model)]
pub struct CloudInit {
    /// The `handle` of a `k3s_cluster`.
    cluster: Handle,
    /// What the node is.
    #[tf(one_of = &["server", "agent"])]
    role: String,
    /// Such as `v1.34.3+k3s1`.
    version: Parsed<K3sVersion>,
    /// The Node's name. By default, the host's.
    #[tf(check = checks::node_name)]
    name: Option<String>,
    /// Lets this server bootstrap the cluster if neither the endpoint nor any of the cluster's
    /// `servers` answers for it. Set it on exactly one, whose user data then holds the CAs' keys.
    /// Every other node waits for the cluster.
    #[tf(default = false)]
    initialize: bool,
    /// The node's settings, as the YAML of k3s's config.yaml.
    #[tf(sensitive)]
    config: Option<Parsed<K3sConfig>>,
    /// Keys of `config` that a newer k3s has and this provider does not know.
    extra_config_keys: Option<Set<String>>,
    /// The YAML of k3s's registries.yaml.
    #[tf(check = checks::registries)]
    registries: Option<SecretString>,
    /// For a server: YAML that k3s applies, by file name.
    #[tf(check = checks::manifests)]
    manifests: Option<Texts>,
    /// The labels that the Node registers with. A kubelet may not give itself a role.
    #[tf(check = own_labels)]
    labels: Option<Texts>,
    /// The taints that the Node registers with, each as `key=value:Effect`.
    #[tf(check = checks::taints)]
    taints: Option<Set<Parsed<Taint>>>,
    /// Variables for the service.
    #[tf(check = checks::environment)]
    environment: Option<Texts>,
    /// An HTTP proxy for downloads and for image pulls.
    proxy: Option<ProxyArgument>,
    /// For a server: a token that the API will take, as for `k8sbootstrap_auth`.
    bootstrap_token: Option<BootstrapToken>,
    /// Lets the node's pods reach the cloud's metadata service, and so read this user data and the
    /// keys in it. A pod with `hostNetwork`, as most cloud controllers have, does not need it.
    #[tf(default = false)]
    allow_pod_metadata_access: bool,
    /// The token of `bootstrap_token` as `K10<hash>::<token>`. With it, `k8sbootstrap_auth` verifies
    /// the server.
    #[tf(computed)]
    full_token: Option<SecretString>,
    /// A cloud-config. As one part of several, it adds to the others' lists.
    #[tf(computed)]
    user_data: Option<SecretString>,
    /// The same as a shell script, to run as root. It deletes its own file.
    #[tf(computed)]
    script: Option<SecretString>,
}

#[derive(Model)]
pub struct BootstrapToken {
    /// 6 and 16 small letters or digits, joined by a dot.
    #[tf(check = bootstrap_token)]
    token: SecretString,
    /// A ClusterRole, such as `cluster-admin`, that is bound to this token and to no other.
    cluster_role: Option<String>,
    /// When it stops working, as in `2030-01-31T12:00:00Z`. By default, never.
    expires_at: Option<Parsed<Timestamp>>,
}

fn bootstrap_token(token: SecretString) -> Result<(), String> {
    let token = token.expose_secret().parse::<Token>();
    let manifest = token.and_then(|it| cloud_init::bootstrap_token_manifest(&it, None, None));
    manifest.map(drop).map_err(|error| error.to_string())
}

fn own_labels(labels: Texts) -> Result<(), String> {
    match labels.keys().find(|key| !slipway_k3s::kubelet_may_set(key)) {
        Some(key) => Err(format!("A kubelet does not start if told to give itself {key:?}.")),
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
            let detail =
                "The provider's `release_url` is a folder, and a booting host needs a URL.";
            Diagnostic::error("No release for cloud-init", detail)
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
