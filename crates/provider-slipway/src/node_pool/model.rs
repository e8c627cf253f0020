//! The declaration of `slipway_node_pool`.

use std::collections::BTreeMap;
use std::time::Duration;

use secrecy::SecretString;
use slipway_cluster::{PoolName, STORAGE_SYSTEMS};
use slipway_plugin::{Model, Timeouts};

use crate::apply::Nodes;
use crate::arguments::{
    Check, MachineSize, PoolK3s, PoolNetwork, PoolTalos, Proxmox, are_labels, are_taints,
    is_generation, is_kubernetes_version, is_pool_name,
};
use crate::handle::Handle;
use crate::wiring::Group;

/// Workers of a `slipway_cluster` that are all alike, with their VMs. No change replaces this
/// resource. Nodes are changed or replaced in turn, and the plan lists the steps.
#[derive(Model, Clone)]
pub(crate) struct NodePool {
    /// The `handle` of the cluster. The pool follows its versions, after the control plane. It cannot
    /// move to another cluster.
    pub cluster: Handle,
    /// Names the pool, and is part of the name of each node. No other pool of the cluster may have
    /// it. It cannot change.
    #[tf(check = is_pool_name)]
    pub name: String,
    /// The number of nodes. When the pool shrinks, the least healthy node goes first.
    #[tf(range = 0..=5000)]
    pub size: u32,
    /// The size of each machine.
    pub machine: Option<MachineSize>,
    /// Any text. A new value replaces every machine, in turn.
    #[tf(check = is_generation)]
    pub generation: Option<String>,
    /// The names of nodes to replace. A name may stay here afterwards, since no later node gets it.
    pub replace: Option<Vec<String>>,
    /// How many machines beyond `size` may run during a replacement. Each joins before the one that
    /// it replaces drains.
    #[tf(default = 1, range = 0..=1000)]
    pub max_surge: u32,
    /// How many nodes may be out of service at once. With 0, no machine goes before its replacement
    /// has come, though a restart still takes one node at a time.
    #[tf(default = 1, range = 0..=1000)]
    pub max_unavailable: u32,
    /// The labels of each Node, beside `slipway/pool`. A change restarts nothing, but for the first
    /// one on an imported k3s node.
    #[tf(check = are_labels)]
    pub labels: Option<BTreeMap<String, String>>,
    /// The taints of each Node, such as `gpu=true:NoSchedule`. They change as `labels` do.
    #[tf(check = are_taints)]
    pub taints: Option<Vec<String>>,
    /// Pins the pool's version of Kubernetes. Defaults to the cluster's, and may not be newer.
    #[tf(check = is_kubernetes_version)]
    pub kubernetes_version: Option<String>,
    /// On Talos, the pool's own release, extensions and patches.
    pub talos: Option<PoolTalos>,
    /// On k3s, the pool's own template and config.
    pub k3s: Option<PoolK3s>,
    /// Settings for these VMs alone, in place of the cluster's.
    pub proxmox: Option<Proxmox>,
    /// The pool's own addresses, in place of the cluster's.
    pub network: Option<PoolNetwork>,
    /// What must hold before each node is disturbed, by any name, beside the cluster's checks.
    pub health_checks: Option<BTreeMap<String, Check>>,
    /// The storage systems that must be healthy before each node is disturbed, where they are
    /// installed. Defaults to the cluster's, and `[]` turns these checks off.
    #[tf(one_of = STORAGE_SYSTEMS)]
    pub storage_checks: Option<Vec<String>>,
    /// How long a node's pods may take to go, and its volumes to detach. Defaults to the cluster's.
    pub drain_timeout: Option<Duration>,
    /// Whether a node may be removed though a Bound volume has its data there.
    #[tf(default = false)]
    pub discard_local_volumes: bool,
    /// Whether a removal goes on past `drain_timeout` and a Bound local volume.
    #[tf(default = false)]
    pub force_removal: bool,
    /// Whether nodes get the settings that an import has found and that no argument shows. Defaults
    /// to the cluster's.
    pub keep_imported_settings: Option<bool>,
    /// How long each step of each node may take. Each defaults to `20m`.
    pub timeouts: Option<Timeouts>,

    /// `ready`. It is unknown in a plan that has steps.
    #[tf(computed)]
    pub status: Option<String>,
    /// The pool's nodes, by the name of their Node.
    #[tf(computed)]
    pub nodes: Option<Nodes>,
    /// What the nodes had when they were imported, as JSON.
    #[tf(computed)]
    pub imported: Option<SecretString>,
}

impl NodePool {
    pub(super) fn pool_name(&self) -> PoolName {
        PoolName { cluster: self.cluster.name.clone(), pool: self.name.clone() }
    }

    pub(super) fn group(&self) -> Group {
        let own = self.clone();
        Group {
            name: own.name,
            size: own.size,
            machine: own.machine,
            generation: own.generation,
            replace: own.replace,
            max_surge: own.max_surge,
            max_unavailable: own.max_unavailable,
            labels: own.labels,
            taints: own.taints,
            proxmox: own.proxmox,
            network: own.network,
            kubernetes_version: own.kubernetes_version,
            talos: own.talos,
            k3s: own.k3s,
            imported: own.imported,
            keep_imported_settings: own.keep_imported_settings,
            health_checks: own.health_checks,
            storage_checks: own.storage_checks,
            drain_timeout: own.drain_timeout,
            force_removal: own.force_removal,
            discard_local_volumes: own.discard_local_volumes,
            ..Group::default()
        }
    }
}
