//! What one job is told of its node.

use std::collections::HashMap;
use std::path::PathBuf;

use slipway_kubernetes::Kubernetes;
use slipway_membership::NodeRole;
use slipway_talos_config::MachineConfig;
use slipway_version::Version;

use crate::{ApplyMode, Rollback, TalosAddress, TalosRoute};

pub(crate) struct Target {
    pub route: TalosRoute,
    pub role: NodeRole,
    /// The node's own entry in `control_planes`, or for a worker its address.
    pub address: TalosAddress,
    pub control_planes: Vec<TalosAddress>,
    pub scope: Scope,
    /// Where to dial for those of them that are not reached through this node's endpoint.
    pub endpoints: HashMap<TalosAddress, TalosAddress>,
    pub former_member: Option<FormerMember>,
    /// The name that its Node has, if the config gives it another.
    pub former_name: Option<String>,
    /// If there is none, a control plane is asked for credentials.
    pub kubernetes: Option<Kubernetes>,
    /// `None` for a node that is to go, or only to be bootstrapped.
    pub config: Option<MachineConfig>,
    pub apply_mode: ApplyMode,
    pub rollback: Rollback,
    /// Whether a machine that cannot prove who it is may be sent the cluster's secrets.
    pub may_install: bool,
    /// If there are any, a machine with another SMBIOS UUID gets no config.
    pub machine_uuids: Vec<String>,
    /// Whether the plan knew the node's schematic, so that an upgrade for it is no surprise.
    pub heeds_schematic: bool,
    /// Whether a control plane that only discovery lists stops counting after a long silence.
    pub outwaits_discovered: bool,
    pub restore_snapshot: Option<PathBuf>,
    pub manifests: ManifestSync,
    /// Whether a snapshot gets the cluster's keys beside it, since the state is about to lose them.
    pub saves_keys: bool,
    /// Whether a reset machine comes back in maintenance mode, or stays off.
    pub reboots_after_reset: bool,
}

/// How much of a node its resource manages.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    /// With its release of Talos and its pods. Its cluster is declared.
    Whole,
    /// Its cluster is found by asking, and `control_planes` are only where to ask.
    Config { may_change_identity: bool },
}

/// Whether a job syncs Talos's bootstrap manifests, once all control planes run one Kubernetes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ManifestSync {
    Never,
    /// If a Node says that it is due.
    IfDue,
    /// Also if they run this version, which is new to the node's resource.
    For(Version),
}

/// What the state knows of a control plane's member of etcd, for when the machine cannot say.
pub(crate) enum FormerMember {
    Id(u64),
    Named(String),
}
