//! What one job is told of its node.

use std::collections::HashMap;
use std::path::PathBuf;

use slipway_kubernetes::Kubernetes;
use slipway_membership::NodeRole;
use slipway_talos_config::MachineConfig;

use crate::{ApplyMode, TalosAddress, TalosRoute};

pub(crate) struct Target {
    pub route: TalosRoute,
    pub role: NodeRole,
    /// The node's own entry in `control_planes`, or for a worker its address.
    pub address: TalosAddress,
    pub control_planes: Vec<TalosAddress>,
    /// Where to dial for those of them that are not reached through this node's endpoint.
    pub endpoints: HashMap<TalosAddress, TalosAddress>,
    pub former_member: Option<FormerMember>,
    pub kubernetes: Kubernetes,
    /// `None` for a node that is to go.
    pub config: Option<MachineConfig>,
    pub apply_mode: ApplyMode,
    /// Whether a machine that cannot prove who it is may be sent the cluster's secrets.
    pub may_install: bool,
    pub initial_data: InitialData,
    pub updates_manifests: bool,
    pub snapshot_folder: Option<PathBuf>,
    /// Whether a reset machine comes back in maintenance mode, or stays off.
    pub reboots_after_reset: bool,
}

/// What the state knows of a control plane's member of etcd, for when the machine cannot say.
pub(crate) enum FormerMember {
    Id(u64),
    Named(String),
}

/// What a cluster starts with, when no control plane holds its data.
pub(crate) enum InitialData {
    Empty,
    Snapshot(PathBuf),
    /// It is an error, with this message.
    Refused(String),
}
