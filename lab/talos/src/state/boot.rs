//! What one boot holds in memory.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use tokio::time::Instant;

use super::{EtcdStatus, KubeletStatus, Phase, Rendered, Sequence, Service, Versions};
use crate::Release;
use crate::config::Config;
use crate::installer::Installer;
use crate::os_image::Customization;
use crate::proto::diagnostics::ServiceStateEvent;
use crate::proto::machine::ContainerdInstance;
use crate::proto::resources::{MachineStage, NodeStatusSpec, UnattendedInstallStatusSpec};
use crate::tls::ApiTls;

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

/// The installers that were pulled in this boot.
pub(crate) type Installers = HashMap<(ContainerdInstance, String), Installer>;

#[derive(Default)]
pub(crate) struct Boot {
    pub mode: Mode,
    pub id: String,
    pub release: Release,
    pub customization: Option<Customization>,
    pub unattended_install: Option<UnattendedInstallStatusSpec>,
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
    pub shared_addresses: super::shared_addresses::SharedAddresses,
    pub api: Option<Arc<ApiTls>>,
    pub rendered: Rendered,
    pub etcd: EtcdStatus,
    pub kubelet: KubeletStatus,
    /// The real program has answered `/readyz`, and still runs.
    pub has_passed_readyz: bool,
    /// It has passed `/readyz`, and the bootstrap manifests are there.
    pub is_api_server_ready: bool,
    pub kubernetes_node: Option<NodeStatusSpec>,
    pub images: Installers,
    pub resource_versions: Versions,
}

impl Boot {
    pub fn is_up(&self, id: &str) -> bool {
        self.services.get(id).is_some_and(Service::is_up)
    }

    pub fn is_running(&self, id: &str) -> bool {
        self.services.get(id).is_some_and(|service| service.phase == Phase::Running)
    }

    pub fn required_services(&self) -> &'static [&'static str] {
        let all = &["apid", "machined", "kubelet", "etcd", "trustd"];
        if self.config.is_control_plane() { all } else { &all[..3] }
    }

    pub fn new_pid(&mut self) -> u32 {
        self.processes_started += 1;
        2000 + self.processes_started
    }

    /// Talos knows it only while the service is healthy.
    pub fn etcd_member_id(&self) -> Option<u64> {
        self.etcd.member_id.filter(|_| self.is_up("etcd"))
    }

    /// One sequence runs at a time. Only a reboot takes over, and only from a reset.
    pub fn request(&mut self, sequence: Sequence) {
        if let (None, _) | (Some(Sequence::Reset { .. }), Sequence::Reboot) =
            (self.requested, sequence)
        {
            self.requested = Some(sequence);
            self.stage = match sequence {
                Sequence::Reboot => MachineStage::Rebooting,
                Sequence::Reset { .. } => MachineStage::Resetting,
                Sequence::Upgrade { .. } => MachineStage::Upgrading,
            };
        }
    }
}
