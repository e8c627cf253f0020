//! What a node is to be.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use slipway_membership::NodeRole;
use slipway_talos_config::{Contract, Difference, KubernetesVersion};

use crate::{ApplyMode, TalosAddress};

/// It holds no secrets, because a first plan must check a node before they exist.
#[derive(Clone)]
pub struct TalosNodeSpec {
    /// What messages call the node, such as `cp1 (192.0.2.11)`.
    pub label: String,
    pub address: TalosAddress,
    /// Where to dial for it first.
    pub endpoint: Option<TalosAddress>,
    pub role: NodeRole,
    /// If it is a UUID, a machine with another one gets no config.
    pub machine_id: Option<String>,
    /// The `address` of every control plane.
    pub control_planes: Vec<TalosAddress>,
    /// Where to dial for those of them that are out of reach.
    pub control_plane_endpoints: HashMap<TalosAddress, TalosAddress>,

    pub cluster_name: String,
    /// The URL of the Kubernetes API.
    pub cluster_endpoint: String,
    pub hostname: Option<String>,
    pub additional_sans: Vec<String>,
    pub install_disk: Option<String>,
    pub install_image: Option<String>,
    /// If left open, an imported node keeps its own, and any other gets the usual one.
    pub contract: Option<Contract>,
    /// The same holds here.
    pub kubernetes_version: Option<KubernetesVersion>,
    /// As [`apply_patches`](crate::apply_patches) takes them.
    pub patches: Vec<Option<String>>,

    /// What it keeps of an imported config, wherever no patch says otherwise.
    pub inherited: Vec<Difference>,
    pub apply_mode: ApplyMode,
    /// How many workers may be out of service at once.
    pub max_unavailable: u32,
    pub drain_timeout: Duration,
    /// Where an etcd snapshot is saved before an upgrade, and before the last copy is wiped.
    pub snapshot_folder: Option<PathBuf>,
    /// If so, a destroy takes the keys to that snapshot with it, so they are saved too.
    pub has_secrets_in_state: bool,
    /// A snapshot to bootstrap the cluster from, when no control plane holds data.
    pub restore_snapshot: Option<PathBuf>,
    /// Whether an upgrade of Kubernetes brings Talos's bootstrap manifests up to date.
    pub updates_manifests: bool,
    /// Whether a cluster that has lost its data may be bootstrapped again, empty.
    pub may_rebuild: bool,
    /// Whether a reset machine comes back in maintenance mode, or stays off.
    pub reboots_after_reset: bool,
}

impl TalosNodeSpec {
    /// Whether it names a snapshot that `before` did not.
    pub(super) fn restores_anew(&self, before: &Self) -> bool {
        self.role == NodeRole::ControlPlane
            && self.restore_snapshot.is_some()
            && self.restore_snapshot != before.restore_snapshot
    }

    /// Whether it names another Kubernetes or another installer than `before`.
    pub(super) fn upgrades(&self, before: &Self) -> bool {
        self.kubernetes_version != before.kubernetes_version
            || self.install_image != before.install_image
    }
}
