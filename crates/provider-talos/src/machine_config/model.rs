//! The declaration of `talos_machine_config`.

use std::collections::BTreeMap;
use std::time::Duration;

use slipway_plugin::{Diagnostic, Field, Model, Parsed, Result, Shape, Timeouts, Value};
use slipway_talos::{ApplyMode, TalosNodeStatus};
use slipway_talos_config::{Contract, KubernetesVersion};

use crate::arguments::{Patches, are_address_pairs, are_addresses, is_address};
use crate::bundle::MachineSecrets;

/// One Talos node, whole. It renders the config, installs the machine, bootstraps or joins the
/// cluster, upgrades one node at a time, sees drift, and leaves cleanly.
#[derive(Model, Clone)]
pub(crate) struct NodeConfig {
    /// The node's address.
    #[tf(check = is_address)]
    pub node: String,
    /// Where to dial for it: another address of its own, such as a floating one; a control plane that
    /// forwards; or its DHCP lease, if its config gives it `node`. The node itself is dialled when
    /// that fails.
    #[tf(check = is_address)]
    pub endpoint: Option<String>,
    /// A change replaces the node.
    #[tf(one_of = &["controlplane", "worker"])]
    pub machine_type: NodeType,
    /// The `node` of every control plane. A cluster is bootstrapped only when all of them say that they
    /// hold no data.
    #[tf(check = are_addresses)]
    pub control_plane_nodes: Vec<String>,
    /// Where to dial for the control planes, as a map from each one's `node` to its `endpoint`. Set it
    /// where their `node` is out of reach, and this node's own `endpoint` does not forward to them.
    #[tf(check = are_address_pairs)]
    pub control_plane_endpoints: Option<BTreeMap<String, String>>,
    /// Any text that changes with the machine, such as its VM's `uuid`. A change replaces the node;
    /// setting or removing it does not. Without it, a change of `node` does.
    pub machine_id: Option<String>,
    /// If `machine_id` is a UUID, a machine whose SMBIOS UUID is another one gets no config. Turn
    /// this off for a UUID that is not the machine's own.
    #[tf(default = true)]
    pub verify_machine_id: bool,
    /// Names the cluster in kubeconfigs and snapshots.
    pub cluster_name: String,
    /// The URL of the Kubernetes API: a load balancer, a control plane, or a VIP that
    /// `config_patches` gives the control planes.
    pub cluster_endpoint: String,
    /// From `talos_machine_secrets`. Defaults to the provider's.
    pub machine_secrets: Option<MachineSecrets>,
    /// The host name, and so the Node's.
    pub hostname: Option<String>,
    /// Further names and addresses for the certificates of both APIs.
    pub additional_sans: Option<Vec<String>>,
    /// The disk for Talos, such as `/dev/vda`. A patch may give a selector instead.
    pub install_disk: Option<String>,
    /// The installer. A node that runs another release or schematic is upgraded in place. Without
    /// it, a machine is installed with the schematic of its ISO.
    pub install_image: Option<String>,
    /// The config contract, `v1.0` to `v1.14`, which is not the release that runs. A new node
    /// defaults to `v1.12`, and keeps what it has.
    #[tf(optional, computed)]
    pub talos_version: Option<Parsed<Contract>>,
    /// A change upgrades Kubernetes in place. A new node defaults to `v1.34.3`, and keeps what it has.
    #[tf(optional, computed)]
    pub kubernetes_version: Option<Parsed<KubernetesVersion>>,
    /// Strategic merge or JSON6902 patches, applied in order. `@path` reads a file.
    #[tf(sensitive)]
    pub config_patches: Patches,
    /// Whether a change of the config may reboot the node. An upgrade to `install_image` always does.
    #[tf(default = "auto", one_of = ApplyMode::NAMES)]
    pub apply_mode: String,
    /// How many workers may be out of service, or being removed, at once.
    #[tf(default = 1, range = 1..=1000)]
    pub max_unavailable: u32,
    /// How long the node's pods may take to go. After that an upgrade or a removal stops.
    #[tf(default = "5m")]
    pub drain_timeout: Duration,
    /// Lets a removal go on past `drain_timeout`, a Bound local volume, and a Kubernetes API that
    /// does not answer. Apply it before you remove the node, or set `SLIPWAY_FORCE_REMOVAL`.
    #[tf(default = false)]
    pub force_removal: bool,
    /// Where an etcd snapshot is saved, on the machine that runs the apply: before an upgrade, and
    /// before the last copy of the data is wiped. It holds the cluster's Secrets. `""` saves none.
    #[tf(default = "etcd-snapshots")]
    pub snapshot_directory: String,
    /// A snapshot file to bootstrap the cluster from. Setting it while a control plane holds data
    /// fails the apply.
    pub restore_snapshot: Option<String>,
    /// Whether an upgrade of Kubernetes brings Talos's bootstrap manifests, inline ones included, up
    /// to date.
    #[tf(default = true)]
    pub update_manifests: bool,
    /// Allows a plan that ends in a new, empty cluster: one that replaces every control plane or the
    /// secrets, or that meets control planes which have all lost their data.
    #[tf(default = false)]
    pub allow_cluster_rebuild: bool,
    /// Whether a removed node comes back in maintenance mode. Otherwise it stays off.
    #[tf(default = true)]
    pub reboot_after_reset: bool,
    /// Each defaults to `20m`.
    pub timeouts: Option<Timeouts>,
    /// The SHA-256 of the node's config as data. The config itself is not stored.
    #[tf(computed)]
    pub config_digest: Option<String>,
    /// `joined`; `maintenance`; `not_joined`, for a control plane that is not in etcd; or
    /// `unfinished`, after a step that was cut short. An apply repairs the last three.
    #[tf(computed)]
    pub status: Option<Parsed<TalosNodeStatus>>,
    /// The name of its Node.
    #[tf(computed)]
    pub node_name: Option<String>,
    /// The machine's SMBIOS UUID. Another machine at this address is never changed or reset.
    #[tf(computed)]
    pub machine_uuid: Option<String>,
    /// The release of Talos that it runs.
    #[tf(computed)]
    pub running_talos_version: Option<String>,
    /// The release of Kubernetes with which it was last seen healthy.
    #[tf(computed)]
    pub running_kubernetes_version: Option<String>,
}

/// `machine_type`, as the state holds it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NodeType {
    ControlPlane,
    Worker,
    /// Not known until the first apply.
    Imported,
}

impl Field for NodeType {
    fn shape() -> Shape {
        String::shape()
    }

    fn decode(value: &Value) -> Result<Self> {
        let mut all = [Self::ControlPlane, Self::Worker, Self::Imported].into_iter();
        let found = all.find(|it| it.encode() == *value);
        found.ok_or_else(|| Diagnostic::invalid("It is not a machine type."))
    }

    fn encode(&self) -> Value {
        let stored = match self {
            Self::ControlPlane => "controlplane",
            Self::Worker => "worker",
            Self::Imported => "",
        };
        Value::String(stored.into())
    }

    /// `one_of` says what a user may set.
    fn check(value: &Value) -> Result<()> {
        String::check(value)
    }
}
