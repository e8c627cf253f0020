//! The provider's settings, and what its types share.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use secrecy::{ExposeSecret, SecretString};
use slipway_cluster::{ClusterNode, Forecast, ObservedPool, PoolName, PoolSpec, forecast};
use slipway_k3s::{CHANNEL_URL, K3sEngine, RELEASE_URL, Releases, SshCredentials, SshDefaults};
use slipway_membership::NodeRole;
use slipway_plugin::{Context, Diagnostic, Model, Parsed, Result};
use slipway_proxmox_vm::{ProxmoxCluster, ProxmoxSettings};
use slipway_talos::factory::ImageFactory;
use slipway_talos_config::ClientCredentials;
use tokio::sync::OnceCell;
use url::Url;

/// Builds and maintains Talos and k3s clusters on Proxmox VE, including their VMs. One resource
/// manages the control plane, and one more manages each pool of workers. Upgrades, resizes and
/// replacements roll through the nodes, with checks of etcd's quorum and of workload health.
#[derive(Model)]
pub struct SlipwaySettings {
    /// The address of the Proxmox VE API, and the credentials for it. Without it, the provider
    /// reads them from the `PROXMOX_VE_` environment variables.
    proxmox: Option<ProxmoxLogin>,
    /// The URL of the Image Factory that builds the Talos images. Defaults to the environment
    /// variable `TALOS_IMAGE_FACTORY_URL`, or else `https://factory.talos.dev`.
    image_factory_url: Option<Parsed<Url>>,
    /// Where to download k3s from: a URL, or a directory on the machine that runs the apply. It
    /// must have one subdirectory for each version, laid out like k3s's releases. Defaults to the
    /// environment variable `K3S_RELEASE_URL`, or else k3s's releases on GitHub.
    k3s_release_url: Option<String>,
    /// The contents of a talosconfig with the role `os:admin`. It is needed only to import Talos
    /// nodes.
    talosconfig: Option<SecretString>,
    /// SSH credentials of a user who can become root. They are needed only to import k3s nodes,
    /// until the first apply after the import has finished.
    ssh: Option<SshLogin>,
}

#[derive(Model)]
struct SshLogin {
    /// The SSH user name. Defaults to `root`.
    user: Option<String>,
    /// The contents of an Ed25519, ECDSA or RSA private key. Without it and without `password`,
    /// Slipway uses the SSH agent.
    private_key: Option<SecretString>,
    /// The passphrase of `private_key`, if the key is encrypted.
    passphrase: Option<SecretString>,
    /// The SSH password, which is tried after `private_key`.
    password: Option<SecretString>,
    /// The user's password for sudo. It is sent only if sudo asks for one.
    sudo_password: Option<SecretString>,
    /// The path of a known_hosts file in OpenSSH's format, which must list each node's host key
    /// under the node's IP address. Defaults to `~/.ssh/known_hosts`.
    known_hosts_file: Option<String>,
}

#[derive(Model, Default)]
struct ProxmoxLogin {
    /// The URL of the Proxmox VE API, such as `https://pve.example.com:8006`. Defaults to the
    /// environment variable `PROXMOX_VE_ENDPOINT`.
    endpoint: Option<String>,
    /// A Proxmox API token, as `USER@REALM!NAME=SECRET`. Defaults to the environment variable
    /// `PROXMOX_VE_API_TOKEN`.
    api_token: Option<SecretString>,
    /// The Proxmox user, such as `ops@pve`, for authenticating with a password instead of a token.
    /// Defaults to the environment variable `PROXMOX_VE_USERNAME`.
    username: Option<String>,
    /// The password for `username`. Defaults to the environment variable `PROXMOX_VE_PASSWORD`.
    password: Option<SecretString>,
    /// The certificate of the CA that signed the API's certificate, as PEM. Defaults to the
    /// environment variable `PROXMOX_VE_CA_CERTIFICATE`.
    ca_certificate: Option<String>,
    /// Whether to skip verifying the API's TLS certificate. A `ca_certificate` overrides it.
    /// Defaults to the environment variable `PROXMOX_VE_INSECURE`.
    insecure: Option<bool>,
}

/// The Nodes of a cluster, or why they could not be listed.
pub(crate) type NodeList = Arc<OnceCell<Result<Vec<ClusterNode>, String>>>;

pub struct Slipway {
    /// A kubeconfig needs no Proxmox, so bad settings are an error only where it is used.
    proxmox: Result<Arc<ProxmoxCluster>>,
    pub(crate) factory: Arc<ImageFactory>,
    pub(crate) k3s: Arc<K3sEngine>,
    pub(crate) talosconfig: Option<ClientCredentials>,
    /// Set if there is a login for importing k3s.
    pub(crate) known_hosts: Option<PathBuf>,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    /// By the cluster's ID. One list serves the refresh of all its pools.
    nodes: HashMap<String, NodeList>,
    /// What the state has, and whether each is protected.
    stored: HashMap<PoolName, bool>,
    created: HashSet<PoolName>,
    /// By the name of a cluster that this plan makes: the room that its resources so far leave.
    first_plans: HashMap<String, Forecast>,
}

impl Slipway {
    pub(crate) fn new(settings: SlipwaySettings, cx: &Context) -> Result<Self> {
        let url = settings.image_factory_url.map(|Parsed(url)| url);
        let factory = ImageFactory::at(url, cx.environment()).map_err(Diagnostic::invalid)?;
        let ProxmoxLogin { endpoint, api_token, username, password, ca_certificate, insecure } =
            settings.proxmox.unwrap_or_default();
        let login = ProxmoxSettings {
            endpoint,
            api_token,
            username,
            password,
            ca_certificate,
            insecure,
            ..ProxmoxSettings::default()
        };
        let proxmox = login.connect(cx.environment()).map(Arc::new).map_err(|cause| {
            let error = Diagnostic::error("Cannot use Proxmox", cause);
            error.advise(
                "Set these in the `proxmox` argument of the `slipway` provider, or in the \
                 `PROXMOX_VE_` environment variables.",
            )
        });
        let environment = cx.environment();
        let mirror = settings.k3s_release_url.or_else(|| environment.text(&["K3S_RELEASE_URL"]));
        let releases = Releases::new(mirror.as_deref().unwrap_or(RELEASE_URL), CHANNEL_URL);
        let releases =
            releases.map_err(|it| Diagnostic::invalid(it).at(SlipwaySettings::K3S_RELEASE_URL))?;
        let talosconfig =
            settings.talosconfig.map(|it| ClientCredentials::from_talosconfig(it.expose_secret()));
        let unusable = |cause| {
            Diagnostic::error("Unusable talosconfig", cause).at(SlipwaySettings::TALOSCONFIG)
        };
        let (mut ssh, mut known_hosts) =
            (SshDefaults { environment: environment.clone(), ..SshDefaults::default() }, None);
        if let Some(SshLogin {
            user,
            private_key,
            passphrase,
            password,
            sudo_password,
            known_hosts_file,
        }) = settings.ssh
        {
            ssh.credentials = SshCredentials {
                user,
                private_key,
                passphrase,
                password,
                ..SshCredentials::default()
            };
            ssh.sudo_password = sudo_password;
            let (file, home) = (
                known_hosts_file.unwrap_or("~/.ssh/known_hosts".into()),
                environment.home().unwrap_or_default(),
            );
            known_hosts =
                Some(file.strip_prefix("~/").map_or(file.clone().into(), |it| home.join(it)));
        }
        Ok(Self {
            proxmox,
            factory: Arc::new(factory),
            k3s: Arc::new(K3sEngine::new(releases, ssh, None)),
            talosconfig: talosconfig.transpose().map_err(unusable)?,
            known_hosts,
            memory: Mutex::default(),
        })
    }

    pub(crate) fn proxmox(&self) -> Result<Arc<ProxmoxCluster>> {
        self.proxmox.clone()
    }

    pub(crate) fn node_list(&self, cluster_id: &str) -> NodeList {
        self.memory().nodes.entry(cluster_id.into()).or_default().clone()
    }

    pub(crate) fn meet(&self, name: PoolName, is_protected: bool) {
        self.memory().stored.insert(name, is_protected);
    }

    /// `None` if the state has nothing of that name.
    pub(crate) fn is_protected(&self, name: &PoolName) -> Option<bool> {
        self.memory().stored.get(name).copied()
    }

    /// For a cluster that does not exist yet, so that its control plane and its pools add up.
    pub(crate) fn forecast_first(&self, spec: &PoolSpec, mut observed: ObservedPool) -> Forecast {
        let first_plans = &mut self.memory().first_plans;
        if let Some(earlier) =
            first_plans.get(&spec.name.cluster).filter(|_| spec.name.role() == NodeRole::Worker)
        {
            observed.taken_addresses.clone_from(&earlier.taken_addresses);
            for (host, earlier) in observed.hosts.iter_mut().zip(&earlier.hosts) {
                host.committed = earlier.committed;
            }
        }
        let ahead = forecast(spec, &observed);
        if ahead.refusal.is_none() {
            first_plans.insert(spec.name.cluster.clone(), ahead.clone());
        }
        ahead
    }

    /// Two creates that begin together would both find the name free.
    pub(crate) fn begin_create(&self, name: &PoolName) -> Result<()> {
        match self.memory().created.insert(name.clone()) {
            true => Ok(()),
            false => Err(Diagnostic::invalid(
                "Another resource in this apply has the same name. Give each cluster, and each \
                 pool of a cluster, its own `name`.",
            )),
        }
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
