//! The declaration of `slipway_cluster`.

use std::collections::BTreeMap;
use std::time::Duration;

use secrecy::SecretString;
use slipway_cluster::STORAGE_SYSTEMS;
use slipway_plugin::{Model, Timeouts};

use crate::apply::Nodes;
use crate::arguments::{
    Check, ClusterK3s, ClusterTalos, MachineSize, Network, Proxmox, Registry, are_labels,
    are_registries, are_taints, is_generation, is_kubernetes_version, is_name,
};
use crate::handle::Handle;

/// A Talos or k3s cluster on Proxmox VE. This resource manages the cluster's secrets, its control
/// plane nodes and their VMs. Add workers with `slipway_node_pool`. No change of an argument
/// replaces the resource: Slipway updates or replaces its nodes one at a time, and the plan lists
/// the steps in a warning. A VM that is replaced is deleted with its disks, except extra disks with
/// `keep = true`. A destroy deletes the control plane VMs with their disks and the etcd data on
/// them. It fails while `deletion_protection` is `true`, or while the cluster still has pools.
#[derive(Model, Clone)]
pub(crate) struct Cluster {
    /// The name of the cluster, which is also the start of each node's name. It must be unique
    /// within the Proxmox cluster. Changing it makes the plan fail.
    #[tf(check = is_name)]
    pub name: String,
    /// The Kubernetes version, such as `v1.34.3`. On k3s, a version without a suffix means `+k3s1`.
    /// A change upgrades the nodes one at a time, control planes first, and on k3s drains each
    /// node. It may go up by at most one minor release.
    #[tf(check = is_kubernetes_version)]
    pub kubernetes_version: String,
    /// Makes this a Talos cluster, and sets its release, extensions and machine config patches. Set
    /// exactly one of `talos` and `k3s`. Changing from one to the other makes the plan fail.
    pub talos: Option<ClusterTalos>,
    /// Makes this a k3s cluster, and sets its VM template, config and datastore. Set exactly one of
    /// `talos` and `k3s`. Changing from one to the other makes the plan fail.
    pub k3s: Option<ClusterK3s>,
    /// Where and how Slipway creates the VMs. Write `{}` to use every default. The control plane
    /// and each pool inherit these settings, and can override them. A change of most settings
    /// replaces each VM, as described for each one.
    pub proxmox: Proxmox,
    /// The IP addresses of the nodes and of the Kubernetes API. A change can replace VMs or make
    /// the plan fail, as described for each setting.
    pub network: Network,
    /// The nodes that run etcd and the Kubernetes API servers. A change can add, restart, replace
    /// or remove nodes, as described for each setting.
    pub control_plane: ControlPlane,
    /// The URL of the Kubernetes API, such as `https://api.example.com:6443`. Set it if you use
    /// your own load balancer or DNS name. Defaults to the API's port, normally 6443, on
    /// `network.vip`. Changing it makes the plan fail.
    #[tf(optional, computed, check = is_endpoint)]
    pub endpoint: Option<String>,
    /// Mirrors, credentials and CA certificates for container registries, keyed by the registry's
    /// host. Every node gets them, including those of pools. A change updates each node, one at a
    /// time: k3s restarts, and Talos drains and reboots if it needs to, as it does for credentials.
    #[tf(check = are_registries)]
    pub registries: Option<BTreeMap<String, Registry>>,
    /// Kubernetes manifests as YAML, keyed by a name that you choose. The control plane creates
    /// their objects. A change updates the objects, and on Talos also resets Talos's own objects,
    /// such as CoreDNS, to their manifests. Removing a whole manifest deletes nothing. On k3s,
    /// removing an object from a manifest deletes that object.
    #[tf(sensitive)]
    pub manifests: Option<BTreeMap<String, String>>,
    /// Checks that must pass before Slipway drains or restarts a node, keyed by a name that you
    /// choose. Pools inherit them. A change restarts nothing, and applies to the steps of this and
    /// later applies.
    pub health_checks: Option<BTreeMap<String, Check>>,
    /// The storage systems that must be healthy before Slipway drains or restarts a node. A system
    /// that is not installed is skipped. Defaults to all supported systems, and `[]` turns these
    /// checks off. A change restarts nothing, and applies to the steps of this and later applies.
    #[tf(one_of = STORAGE_SYSTEMS)]
    pub storage_checks: Option<Vec<String>>,
    /// How long Slipway waits for a node's pods to be evicted and its volumes to detach, such as
    /// `"10m"`. After that, the apply fails. Pools inherit it. A change restarts nothing, and
    /// applies to the steps of this and later applies.
    #[tf(default = "5m")]
    pub drain_timeout: Duration,
    /// Whether a plan that destroys the cluster fails. While it is `true`, destroying a pool also
    /// stops for PodDisruptionBudgets, local volumes and health checks. To destroy the cluster, set
    /// it to `false` and apply that first. A change restarts nothing.
    #[tf(default = true)]
    pub deletion_protection: bool,
    /// The directory, on the machine that runs the apply, where Slipway saves an etcd snapshot
    /// before an upgrade and before a destroy. A snapshot contains the cluster's Secrets. Set `""`
    /// to save none. A change affects only later snapshots.
    #[tf(default = "etcd-snapshots")]
    pub snapshot_directory: String,
    /// Whether nodes keep the settings that an import found on them and that no argument describes.
    /// Defaults to `true`, and pools inherit it. Changing it to `false` removes those settings from
    /// the nodes, which can restart them, so first write the ones that you need into the arguments.
    pub keep_imported_settings: Option<bool>,
    /// How long each step may take for each node. The limit does not apply to the operation as a
    /// whole. Defaults to 20 minutes for each step.
    pub timeouts: Option<Timeouts>,

    /// A random ID of the cluster. Slipway writes it into each VM's ownership mark, a line in the
    /// VM's notes that says which cluster and pool the VM belongs to.
    #[tf(computed)]
    pub id: Option<String>,
    /// `ready`, or `creating` after a create that failed. It is unknown in a plan that has steps to
    /// run.
    #[tf(computed)]
    pub status: Option<String>,
    /// The control plane nodes, keyed by their Kubernetes node name.
    #[tf(computed)]
    pub nodes: Option<Nodes>,
    /// The value to pass as `cluster` to a `slipway_node_pool` or a `slipway_kubeconfig`, also from
    /// another state. It contains the cluster's keys, so it gives full control of the cluster.
    #[tf(computed)]
    pub handle: Option<Handle>,
    /// An administrator's kubeconfig. It is valid for a year, and a refresh renews it during its
    /// last 30 days.
    #[tf(computed)]
    pub kubeconfig: Option<SecretString>,
    /// On k3s, the SSH private key of the user `slipway`, who exists on every node and can become
    /// root. It is null on Talos.
    #[tf(computed)]
    pub ssh_private_key: Option<SecretString>,
    /// The settings that the nodes had when they were imported, as JSON, for Slipway's own use. It
    /// is null if the resource was not imported.
    #[tf(computed)]
    pub imported: Option<SecretString>,
    /// On Talos, an administrator's talosconfig for talosctl, which is renewed together with
    /// `kubeconfig`. It is null on k3s.
    #[tf(computed)]
    pub talosconfig: Option<SecretString>,
    /// The CA certificate of the Kubernetes API, as PEM.
    #[tf(computed)]
    pub ca_certificate: Option<String>,
    /// The administrator's client certificate from `kubeconfig`, as PEM.
    #[tf(computed)]
    pub client_certificate: Option<String>,
    /// The private key of `client_certificate`, as PEM.
    #[tf(computed)]
    pub client_key: Option<SecretString>,
}

#[derive(Model, Clone)]
pub(crate) struct ControlPlane {
    /// The number of control plane nodes. It must be odd, unless k3s uses an external database. A
    /// cluster with 3 survives the loss of one. A change adds or removes nodes. The least healthy
    /// node is removed first.
    #[tf(range = 1..=9)]
    pub size: u32,
    /// The CPUs, memory and disks of each VM. Defaults to 2 cores, 4096 MiB of memory and a 40 GiB
    /// disk. A change restarts or replaces each node, as described for each setting.
    pub machine: Option<MachineSize>,
    /// An arbitrary string, which exists only to trigger a rolling replacement. A change replaces
    /// every VM of the control plane, one at a time.
    #[tf(check = is_generation)]
    pub generation: Option<String>,
    /// The names of nodes to replace with new VMs, such as `["lab-cp-2"]`. A change that adds a
    /// name replaces that node. The name can stay in the list afterwards, because node names are
    /// never reused.
    pub replace: Option<Vec<String>>,
    /// Whether a replacement joins before the old node is removed: 1 for yes, 0 for no. A change
    /// restarts nothing, and applies to the steps of this and later applies.
    #[tf(default = 1, range = 0..=1)]
    pub max_surge: u32,
    /// Whether the old node may be removed before its replacement is added, when there is no room
    /// for an extra VM or `max_surge` is 0: 1 for yes, 0 for no. A cluster's only control plane is
    /// never removed first. A change restarts nothing, and applies to the steps of this and later
    /// applies.
    #[tf(default = 1, range = 0..=1)]
    pub max_unavailable: u32,
    /// The Kubernetes labels of each control plane Node. A change restarts nothing, except that the
    /// first change on an imported k3s node restarts k3s.
    #[tf(check = are_labels)]
    pub labels: Option<BTreeMap<String, String>>,
    /// The Kubernetes taints of each control plane Node, such as `dedicated=etcd:NoSchedule`. Talos
    /// adds the usual control plane taint. k3s adds none, so its servers run ordinary pods by
    /// default. A change restarts nothing, except that the first change on an imported k3s node
    /// restarts k3s.
    #[tf(check = are_taints)]
    pub taints: Option<Vec<String>>,
    /// Proxmox settings for these VMs only. Each setting defaults to its value in the cluster's
    /// `proxmox`, and only then to the default that is described here. Without it, all of the
    /// cluster's settings apply. A change of most settings replaces each VM, as described for each
    /// one.
    pub proxmox: Option<Proxmox>,
    /// Whether Slipway may remove a node that holds the data of a Bound local PersistentVolume.
    /// That data is then lost. If `false`, the plan or the apply fails instead. A change restarts
    /// nothing, and applies to the steps of this and later applies.
    #[tf(default = false)]
    pub discard_local_volumes: bool,
    /// Whether Slipway removes a node even if its drain exceeds `drain_timeout`, it holds a Bound
    /// local volume, or the Kubernetes API does not respond. This can interrupt workloads and lose
    /// volume data. It does not skip the check of etcd's quorum. A change restarts nothing, and
    /// applies to the steps of this and later applies.
    #[tf(default = false)]
    pub force_removal: bool,
}

fn is_endpoint(url: String) -> Result<(), String> {
    slipway_talos_config::check_endpoint(&url).map_err(|cause| cause.to_string())
}
