//! All that is known about a machine: what its disk keeps, and what one boot holds in memory.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::Ipv4Addr;
use std::sync::Arc;

use tokio::time::Instant;

use crate::api::{ImageStore, Versions};
use crate::config::Config;
use crate::images::Store;
use crate::pki::Identity;
use crate::proto::diagnostics::ServiceStateEvent;
use crate::proto::resources::{MachineStage, NodeStatusSpec};
use crate::sequence::Sequence;
use crate::services::render::Rendered;
use crate::services::{Service, etcd};
use crate::tls::ApiTls;
use crate::{Disk, Hardware, Release, kubelet};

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
    /// Those that it has, or had when it last ran.
    pub addresses: Vec<Ipv4Addr>,
    pub disk: SystemDisk,
    pub boot: Boot,
    pub boots: u32,
    pub counts: Counts,
    pub console: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Counts {
    pub bootstraps: u32,
    pub clusters_bootstrapped: u32,
    pub snapshot_uploads: u32,
    pub machined_crashes: u32,
    pub api_server_starts: u32,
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
    /// On the EPHEMERAL partition.
    pub images: HashSet<(Store, String)>,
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
    pub is_time_synced: bool,
    /// At the end of a boot, apid outlives it for a moment.
    pub is_machined_gone: bool,
    pub has_machined_crashed: bool,
    pub processes_started: u32,
    pub services: BTreeMap<&'static str, Service>,
    pub service_events: Vec<ServiceStateEvent>,
    /// The services that the boot no longer waits for.
    pub came_up: HashSet<&'static str>,
    pub api: Option<Arc<ApiTls>>,
    pub rendered: Rendered,
    pub etcd: etcd::Status,
    pub kubelet: kubelet::Status,
    /// The real program has answered `/readyz`, and still runs.
    pub has_passed_readyz: bool,
    /// It has passed `/readyz`, and the bootstrap manifests are there.
    pub is_api_server_ready: bool,
    pub kubernetes_node: Option<NodeStatusSpec>,
    pub images: ImageStore,
    pub resource_versions: Versions,
}

impl SystemDisk {
    pub fn as_delivered(hardware: &Hardware) -> Self {
        let device = hardware.disks.first().map(Disk::path);
        let image = hardware.disk_image.zip(device.or(hardware.is_container().then(String::new)));
        let installation = image.map(|(release, device)| Installation { device, release });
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
            None => format!("talos-{}", self.address().to_string().replace('.', "-")),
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

    pub fn is_time_sync_disabled(&self) -> bool {
        let config = &self.boot.config;
        self.hardware.is_container()
            || config.at("/machine/time/disabled") == true
            || config.documents_of("TimeSyncConfig").any(|it| it["enabled"] == false)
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
