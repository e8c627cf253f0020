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

/// Builds a whole cluster, with its machines, and keeps it alive. It replaces them one at a time.
#[derive(Model)]
pub struct SlipwaySettings {
    /// How to reach Proxmox VE. What is not set here is read from the `PROXMOX_VE_` variables.
    proxmox: Option<ProxmoxLogin>,
    /// The Image Factory that builds Talos's images. Defaults to `TALOS_IMAGE_FACTORY_URL`, or
    /// `https://factory.talos.dev`.
    image_factory_url: Option<Parsed<Url>>,
    /// A mirror with a folder for each version, laid out as k3s's releases are: a URL, or a folder
    /// on this machine. Defaults to `K3S_RELEASE_URL`, or k3s's releases on GitHub.
    k3s_release_url: Option<String>,
    /// To import Talos nodes: the text of a talosconfig with the role `os:admin`.
    talosconfig: Option<SecretString>,
    /// To import k3s nodes: a login that may become root. It is needed until the first apply.
    ssh: Option<SshLogin>,
}

#[derive(Model)]
struct SshLogin {
    /// Defaults to `root`.
    user: Option<String>,
    /// The text of an Ed25519, ECDSA or RSA key. Without it and `password`, the SSH agent is asked.
    private_key: Option<SecretString>,
    /// Opens `private_key`.
    passphrase: Option<SecretString>,
    /// Tried after the key.
    password: Option<SecretString>,
    /// Sent only if sudo asks for one.
    sudo_password: Option<SecretString>,
    /// A file in OpenSSH's format that has each node's host key under its IP address. Defaults to
    /// `~/.ssh/known_hosts`.
    known_hosts_file: Option<String>,
}

#[derive(Model, Default)]
struct ProxmoxLogin {
    /// The API's URL, such as `https://pve.example.com:8006`. Defaults to `PROXMOX_VE_ENDPOINT`.
    endpoint: Option<String>,
    /// A token, as `USER@REALM!NAME=SECRET`. Defaults to `PROXMOX_VE_API_TOKEN`.
    api_token: Option<SecretString>,
    /// The user, for a login without a token. Defaults to `PROXMOX_VE_USERNAME`.
    username: Option<String>,
    /// That user's password. Defaults to `PROXMOX_VE_PASSWORD`.
    password: Option<SecretString>,
    /// The CA that signed the server's certificate, as PEM. Defaults to `PROXMOX_VE_CA_CERTIFICATE`.
    ca_certificate: Option<String>,
    /// Whether any certificate is accepted. Defaults to `PROXMOX_VE_INSECURE`.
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
            error.advise("The provider has these settings under `proxmox`.")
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
            false => Err(Diagnostic::invalid("Another resource of this apply has the same name.")),
        }
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
