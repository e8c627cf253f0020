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

/// A group of identical workers of a `slipway_cluster`, with their VMs. No change of an argument
/// replaces the resource: Slipway updates or replaces its nodes, one at a time by default, and the
/// plan lists the steps in a warning. A VM that is replaced is deleted with its disks, except extra
/// disks with `keep = true`. A destroy drains the nodes, and deletes their VMs with all disks,
/// including those with `keep = true`. If the cluster's `deletion_protection` is `false`, a destroy
/// drains all nodes at once, and neither a PodDisruptionBudget nor a local volume stops it.
#[derive(Model, Clone)]
pub(crate) struct NodePool {
    /// The `handle` output of the `slipway_cluster`, passed unchanged. A change of the cluster's
    /// versions or shared settings reaches the pool's nodes after the control plane, and can
    /// restart or replace them. A change to the handle of another cluster makes the plan fail.
    pub cluster: Handle,
    /// The name of the pool, which is part of each node's name. It must be unique within the
    /// cluster, and may not be `cp`. Changing it makes the plan fail.
    #[tf(check = is_pool_name)]
    pub name: String,
    /// The number of nodes. A change adds nodes, or drains nodes and deletes their VMs and disks.
    /// The least healthy node is removed first.
    #[tf(range = 0..=5000)]
    pub size: u32,
    /// The CPUs, memory and disks of each VM. Defaults to 2 cores, 4096 MiB of memory and a 40 GiB
    /// disk. A change restarts or replaces each node, as described for each setting.
    pub machine: Option<MachineSize>,
    /// An arbitrary string, which exists only to trigger a rolling replacement. A change replaces
    /// every VM of the pool, within the limits of `max_surge` and `max_unavailable`.
    #[tf(check = is_generation)]
    pub generation: Option<String>,
    /// The names of nodes to replace with new VMs, such as `["lab-general-2"]`. A change that adds
    /// a name replaces that node. The name can stay in the list afterwards, because node names are
    /// never reused.
    pub replace: Option<Vec<String>>,
    /// How many VMs beyond `size` may run during a replacement. Each new node joins before the node
    /// that it replaces is drained. A change restarts nothing, and applies to the steps of this and
    /// later applies.
    #[tf(default = 1, range = 0..=1000)]
    pub max_surge: u32,
    /// How many nodes may be out of service at once. With 0, no node is removed before its
    /// replacement has joined, but a restart still takes one node out of service at a time. A
    /// change restarts nothing, and applies to the steps of this and later applies.
    #[tf(default = 1, range = 0..=1000)]
    pub max_unavailable: u32,
    /// The Kubernetes labels of each Node, in addition to `slipway/pool`, which Slipway sets. A
    /// change restarts nothing, except that the first change on an imported k3s node restarts k3s.
    #[tf(check = are_labels)]
    pub labels: Option<BTreeMap<String, String>>,
    /// The Kubernetes taints of each Node, such as `gpu=true:NoSchedule`. A change restarts
    /// nothing, except that the first change on an imported k3s node restarts k3s.
    #[tf(check = are_taints)]
    pub taints: Option<Vec<String>>,
    /// Pins the Kubernetes version of this pool, such as `v1.34.3`. It may not be newer than the
    /// cluster's, nor more than three minor releases older. Defaults to the cluster's
    /// `kubernetes_version`. A change upgrades each node, and on k3s drains it first.
    #[tf(check = is_kubernetes_version)]
    pub kubernetes_version: Option<String>,
    /// The pool's own Talos release, extensions and patches, for a Talos cluster. Without it, the
    /// pool uses only the cluster's. A change can drain and reboot each node, as described for each
    /// setting.
    pub talos: Option<PoolTalos>,
    /// The pool's own VM template, config and environment, for a k3s cluster. Without it, the pool
    /// uses the cluster's template and environment. A change can restart k3s or replace each VM, as
    /// described for each setting.
    pub k3s: Option<PoolK3s>,
    /// Proxmox settings for these VMs only. Each setting defaults to its value in the cluster's
    /// `proxmox`, and only then to the default that is described here. Without it, all of the
    /// cluster's settings apply. A change of most settings replaces each VM, as described for each
    /// one.
    pub proxmox: Option<Proxmox>,
    /// The pool's own IP addresses. Defaults to the cluster's `network`. A change can replace VMs,
    /// as described for each setting.
    pub network: Option<PoolNetwork>,
    /// Checks that must pass before Slipway drains or restarts a node of this pool, keyed by a name
    /// that you choose. They add to the cluster's checks, and override one of the same name. A
    /// change restarts nothing, and applies to the steps of this and later applies.
    pub health_checks: Option<BTreeMap<String, Check>>,
    /// The storage systems that must be healthy before Slipway drains or restarts a node. A system
    /// that is not installed is skipped. Defaults to the cluster's `storage_checks`, and `[]` turns
    /// these checks off. A change restarts nothing, and applies to the steps of this and later
    /// applies.
    #[tf(one_of = STORAGE_SYSTEMS)]
    pub storage_checks: Option<Vec<String>>,
    /// How long Slipway waits for a node's pods to be evicted and its volumes to detach, such as
    /// `"10m"`. After that, the apply fails. Defaults to the cluster's `drain_timeout`. A change
    /// restarts nothing, and applies to the steps of this and later applies.
    pub drain_timeout: Option<Duration>,
    /// Whether Slipway may remove a node that holds the data of a Bound local PersistentVolume.
    /// That data is then lost. If `false`, the plan or the apply fails instead. A change restarts
    /// nothing, and applies to the steps of this and later applies.
    #[tf(default = false)]
    pub discard_local_volumes: bool,
    /// Whether Slipway removes a node even if its drain exceeds `drain_timeout` or it holds a Bound
    /// local volume. This can interrupt workloads and lose volume data. A change restarts nothing,
    /// and applies to the steps of this and later applies.
    #[tf(default = false)]
    pub force_removal: bool,
    /// Whether nodes keep the settings that an import found on them and that no argument describes.
    /// Defaults to the cluster's `keep_imported_settings`. Changing it to `false` removes those
    /// settings from the nodes, which can restart them, so first write the ones that you need into
    /// the arguments.
    pub keep_imported_settings: Option<bool>,
    /// How long each step may take for each node. The limit does not apply to the operation as a
    /// whole. Defaults to 20 minutes for each step.
    pub timeouts: Option<Timeouts>,

    /// Always `ready` once applied. It is unknown in a plan that has steps to run.
    #[tf(computed)]
    pub status: Option<String>,
    /// The pool's nodes, keyed by their Kubernetes node name.
    #[tf(computed)]
    pub nodes: Option<Nodes>,
    /// The settings that the nodes had when they were imported, as JSON, for Slipway's own use. It
    /// is null if the resource was not imported.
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
