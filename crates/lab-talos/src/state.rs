//! All that is known about a machine: what its disk keeps, and what one boot holds in memory.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tokio::time::Instant;

use crate::api::{ImageStore, Versions};
use crate::config::Config;
use crate::pki::Identity;
use crate::proto::resources::{MachineStage, NodeStatusSpec};
use crate::sequence::Sequence;
use crate::services::{Service, api_server, etcd};
use crate::tls::ApiTls;
use crate::{Hardware, Release};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Off,
    /// Powered, with the port closed.
    Booting,
    /// Waiting for a config.
    Maintenance,
    /// Writing Talos to the disk, with the port closed.
    Installing,
    /// Running a config. A worker's port opens only once a control plane vouches for it.
    Configured,
}

pub(crate) struct State {
    pub hardware: Hardware,
    pub disk: SystemDisk,
    pub boot: Boot,
    pub boots: u32,
    pub clusters_founded: u32,
    pub console: Vec<String>,
}

/// Survives a power cut, as does etcd's data, which is in real files.
#[derive(Default)]
pub(crate) struct SystemDisk {
    pub installation: Option<Installation>,
    /// On the STATE partition.
    pub config: Arc<Config>,
    /// On the STATE partition: the name that `auto: stable` gives.
    pub stable_hostname: Option<String>,
    /// On the EPHEMERAL partition: the kubelet's certificates, by node name and CA.
    pub kubelet_identities: HashMap<(String, String), Identity>,
}

#[derive(Clone)]
pub(crate) struct Installation {
    pub device: String,
    pub release: Release,
}

#[derive(Default)]
pub(crate) struct Boot {
    pub mode: Mode,
    pub id: String,
    pub release: Release,
    pub stage: MachineStage,
    pub config: Arc<Config>,
    /// Talos has no `persistent` config resource until a config is saved in the same boot.
    pub saved_config: Option<Arc<Config>>,
    /// What a config applied in TRY mode gives way to, and when.
    pub rollback: Option<(Instant, Arc<Config>)>,
    pub requested: Option<Sequence>,
    /// Names the call that requested it.
    pub actor_id: String,
    /// How the part of it that needs the services has ended.
    pub wound_down: Option<Result<(), String>>,
    pub rebooting_for_config: bool,
    /// The API answers before the EPHEMERAL partition is mounted.
    pub var_mounted: bool,
    pub services: BTreeMap<&'static str, Service>,
    pub api: Option<Arc<ApiTls>>,
    pub etcd: etcd::Status,
    pub api_server: api_server::Status,
    /// What the API server was last started with.
    pub api_server_settings: serde_json::Value,
    pub kubernetes_node: Option<NodeStatusSpec>,
    pub images: ImageStore,
    pub resource_versions: Versions,
}

impl SystemDisk {
    pub fn as_delivered(hardware: &Hardware) -> Self {
        let image = hardware.disk_image.zip(hardware.disks.first());
        let installation =
            image.map(|(release, disk)| Installation { device: disk.path(), release });
        Self { installation, ..Self::default() }
    }
}

impl State {
    /// The host name, with its domain if it has one.
    pub fn fqdn(&self) -> String {
        let config = &self.boot.config;
        let stable = self.disk.stable_hostname.as_deref().filter(|_| config.has_stable_hostname());
        match config.hostname().or(self.hardware.hostname.as_deref()).or(stable) {
            Some(name) => name.to_owned(),
            None => format!("talos-{}", self.hardware.address.to_string().replace('.', "-")),
        }
    }

    pub fn hostname(&self) -> String {
        self.fqdn().split('.').next().unwrap_or_default().to_owned()
    }

    /// The name of the Kubernetes Node.
    pub fn nodename(&self) -> String {
        let with_domain = self.boot.config.machine.kubelet.register_with_fqdn == Some(true);
        let mut name = if with_domain { self.fqdn() } else { self.hostname() };
        name = name.to_ascii_lowercase().replace('_', "-");
        name.retain(|c| c.is_ascii_alphanumeric() || c == '-' || c == '.');
        name.trim_matches(['-', '.']).to_owned()
    }

    /// The names that every server certificate of this machine carries.
    pub fn own_names(&self) -> Vec<String> {
        let mut names = vec![self.hardware.address.to_string(), self.hostname(), self.fqdn()];
        names.dedup();
        names
    }

    pub fn is_running_control_plane(&self) -> bool {
        self.boot.mode == Mode::Configured && self.boot.config.is_control_plane()
    }

    pub fn adopt_config(&mut self, config: Config) {
        self.boot.config = Arc::new(config);
        self.save_config(self.boot.config.clone());
    }

    pub fn save_config(&mut self, config: Arc<Config>) {
        if self.disk.installation.is_some() {
            self.disk.config = config.clone();
        }
        self.boot.saved_config = Some(config);
    }
}
