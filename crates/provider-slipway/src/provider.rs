//! The provider's settings, and what its types share.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use secrecy::SecretString;
use slipway_cluster::{ClusterNode, Forecast, ObservedPool, PoolName, PoolSpec, forecast};
use slipway_membership::NodeRole;
use slipway_plugin::{Context, Diagnostic, Model, Parsed, Result};
use slipway_proxmox_vm::{ProxmoxCluster, ProxmoxSettings};
use slipway_talos::factory::ImageFactory;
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
        Ok(Self { proxmox, factory: Arc::new(factory), memory: Mutex::default() })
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
