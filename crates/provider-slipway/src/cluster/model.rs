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

/// A Talos or k3s cluster on Proxmox VE: its secrets, and its control plane with the VMs. No change
/// replaces this resource. Nodes are changed or replaced one at a time, and the plan lists the steps.
#[derive(Model, Clone)]
pub(crate) struct Cluster {
    /// Names the cluster, and begins the name of each node. No other cluster on the same Proxmox
    /// may have it. It cannot change.
    #[tf(check = is_name)]
    pub name: String,
    /// The version of Kubernetes, such as `v1.34.3`. A change upgrades each node in turn, the
    /// control plane first, by at most one minor release. On k3s it stands for `+k3s1`, unless it has
    /// such a suffix.
    #[tf(check = is_kubernetes_version)]
    pub kubernetes_version: String,
    /// For a Talos cluster: its release, its extensions, and patches of the machine config.
    pub talos: Option<ClusterTalos>,
    /// For a k3s cluster: its template, its config and its datastore.
    pub k3s: Option<ClusterK3s>,
    /// Where and how VMs are made. `{}` takes every default. Pools inherit each setting.
    pub proxmox: Proxmox,
    /// The addresses of the nodes and of the API.
    pub network: Network,
    /// The nodes that run etcd and the API servers.
    pub control_plane: ControlPlane,
    /// The URL of the Kubernetes API, if it is a load balancer or a name of your own, such as
    /// `https://api.example.com:6443`. Defaults to port 6443 of `network.vip`. It cannot change.
    #[tf(optional, computed, check = is_endpoint)]
    pub endpoint: Option<String>,
    /// Mirrors, logins and CAs, by the host of the registry. Every node gets them.
    #[tf(check = are_registries)]
    pub registries: Option<BTreeMap<String, Registry>>,
    /// Kubernetes objects as YAML, by any name. The control plane creates them, and an edit updates
    /// them. Taking a manifest out deletes nothing. On k3s, taking an object out of one deletes it.
    #[tf(sensitive)]
    pub manifests: Option<BTreeMap<String, String>>,
    /// What must hold before each node of the cluster is disturbed, by any name. Pools inherit them.
    pub health_checks: Option<BTreeMap<String, Check>>,
    /// The storage systems that must be healthy before each node is disturbed, where they are
    /// installed. Defaults to all, and `[]` turns these checks off.
    #[tf(one_of = STORAGE_SYSTEMS)]
    pub storage_checks: Option<Vec<String>>,
    /// How long a node's pods may take to go, and its volumes to detach. After that the apply stops.
    #[tf(default = "5m")]
    pub drain_timeout: Duration,
    /// Whether a destroy is refused. To destroy the cluster, apply `false` first.
    #[tf(default = true)]
    pub deletion_protection: bool,
    /// Where an etcd snapshot is saved, on the machine that runs the apply, before an upgrade and
    /// before a destroy. It holds the cluster's Secrets. `""` saves none.
    #[tf(default = "etcd-snapshots")]
    pub snapshot_directory: String,
    /// Whether nodes get the settings that an import has found and that no argument shows. Defaults
    /// to true. Pools inherit it.
    pub keep_imported_settings: Option<bool>,
    /// How long each step of each node may take. Each defaults to `20m`.
    pub timeouts: Option<Timeouts>,

    /// A random ID, which the marks of the cluster's VMs hold.
    #[tf(computed)]
    pub id: Option<String>,
    /// `ready`, or `creating` after a create that failed. It is unknown in a plan that has steps.
    #[tf(computed)]
    pub status: Option<String>,
    /// The control plane's nodes, by the name of their Node.
    #[tf(computed)]
    pub nodes: Option<Nodes>,
    /// For the `cluster` of a pool, also in another state. It gives full control of the cluster.
    #[tf(computed)]
    pub handle: Option<Handle>,
    /// An administrator's kubeconfig. It lasts a year, and a refresh renews it in its last 30 days.
    #[tf(computed)]
    pub kubeconfig: Option<SecretString>,
    /// On k3s, the key of the user `slipway` on every node, who may become root.
    #[tf(computed)]
    pub ssh_private_key: Option<SecretString>,
    /// What the nodes had when they were imported, as JSON.
    #[tf(computed)]
    pub imported: Option<SecretString>,
    /// On Talos, an administrator's config for talosctl, which is renewed with the kubeconfig.
    #[tf(computed)]
    pub talosconfig: Option<SecretString>,
    /// The CA of the Kubernetes API, as PEM.
    #[tf(computed)]
    pub ca_certificate: Option<String>,
    /// The kubeconfig's certificate, as PEM.
    #[tf(computed)]
    pub client_certificate: Option<String>,
    /// That certificate's key, as PEM.
    #[tf(computed)]
    pub client_key: Option<SecretString>,
}

#[derive(Model, Clone)]
pub(crate) struct ControlPlane {
    /// The number of nodes, which must be odd unless the datastore is external. With 3, the cluster outlives the loss of one. When it
    /// shrinks, the least healthy node goes first.
    #[tf(range = 1..=9)]
    pub size: u32,
    /// The size of each machine.
    pub machine: Option<MachineSize>,
    /// Any text. A new value replaces every machine, one at a time.
    #[tf(check = is_generation)]
    pub generation: Option<String>,
    /// The names of nodes to replace. A name may stay here afterwards, since no later node gets it.
    pub replace: Option<Vec<String>>,
    /// Whether a new machine joins before the old one goes: 1 for yes, and 0 for no.
    #[tf(default = 1, range = 0..=1)]
    pub max_surge: u32,
    /// Whether a machine may go before its replacement comes, if there is no room to surge: 1 for
    /// yes, and 0 for no. A single control plane never does.
    #[tf(default = 1, range = 0..=1)]
    pub max_unavailable: u32,
    /// The labels of each Node.
    #[tf(check = are_labels)]
    pub labels: Option<BTreeMap<String, String>>,
    /// The taints of each Node, such as `dedicated=etcd:NoSchedule`. Talos adds that of a control
    /// plane. A k3s server has none of its own, and so runs pods.
    #[tf(check = are_taints)]
    pub taints: Option<Vec<String>>,
    /// Settings for these VMs alone, in place of the cluster's.
    pub proxmox: Option<Proxmox>,
    /// Whether a node may be removed though a Bound volume has its data there.
    #[tf(default = false)]
    pub discard_local_volumes: bool,
    /// Whether a removal goes on past `drain_timeout`, a Bound local volume and a Kubernetes API that
    /// does not answer.
    #[tf(default = false)]
    pub force_removal: bool,
}

fn is_endpoint(url: String) -> Result<(), String> {
    slipway_talos_config::check_endpoint(&url).map_err(|cause| cause.to_string())
}
