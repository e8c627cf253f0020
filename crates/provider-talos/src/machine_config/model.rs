//! The declaration of `talos_machine_config`.

use std::collections::BTreeMap;
use std::time::Duration;

use slipway_plugin::{Diagnostic, Field, Model, Parsed, Result, Shape, Timeouts, Value};
use slipway_talos::{ApplyMode, TalosNodeStatus};
use slipway_talos_config::{Contract, KubernetesVersion};

use crate::arguments::{Patches, are_address_pairs, are_addresses, is_address};
use crate::bundle::MachineSecrets;

/// Manages one Talos node through its whole life. It generates the machine config, installs Talos,
/// and bootstraps or joins the cluster. Later applies upgrade the node and repair drift, one
/// control plane at a time.
///
/// Destroying this resource drains the node, removes it from etcd and Kubernetes, and resets it.
/// The reset wipes the node's config and /var, including its etcd data and any local volumes there.
#[derive(Model, Clone)]
pub(crate) struct NodeConfig {
    /// The IP address or host name of the node. A change replaces the resource, which wipes the
    /// node, unless `machine_id` is set both before and after the change. A value that is unknown
    /// in the plan counts as a change.
    #[tf(check = is_address)]
    pub node: String,
    /// The address to connect to in order to reach the node. It can be another address of the node,
    /// such as a floating IP; a control plane that forwards requests; or the machine's DHCP
    /// address, if its config moves it to `node`. Without it, or when it does not lead to the node,
    /// Slipway connects to `node`. A change is only recorded, and does nothing to the node.
    #[tf(check = is_address)]
    pub endpoint: Option<String>,
    /// The role of the node. A change replaces the resource, which wipes the node.
    #[tf(one_of = &["controlplane", "worker"])]
    pub machine_type: NodeType,
    /// The `node` address of every control plane in the cluster. Slipway bootstraps a cluster only
    /// when all of them report that they hold no etcd data. A change is only recorded, and does
    /// nothing to the node.
    #[tf(check = are_addresses)]
    pub control_plane_nodes: Vec<String>,
    /// The addresses to connect to in order to reach the control planes, as a map from each one's
    /// `node` to its `endpoint`. Set it if their `node` addresses are unreachable and this node's
    /// `endpoint` does not forward to them. A change is only recorded, and does nothing to the
    /// node.
    #[tf(check = are_address_pairs)]
    pub control_plane_endpoints: Option<BTreeMap<String, String>>,
    /// Any text that identifies the machine and changes when the machine is rebuilt, such as the
    /// `uuid` of its VM. Without it, `node` identifies the machine. A change from one value to
    /// another replaces the resource, which wipes the node. A value that is unknown in the plan
    /// counts as a change. Setting or removing the argument does not.
    pub machine_id: Option<String>,
    /// Whether to check, when `machine_id` is a UUID, that the machine has that SMBIOS UUID before
    /// it is sent a config. Set it to `false` if `machine_id` is some other UUID. A change is only
    /// recorded, and does nothing to the node.
    #[tf(default = true)]
    pub verify_machine_id: bool,
    /// The name of the cluster, as used in kubeconfigs and in the file names of etcd snapshots. A
    /// change sends the node a new config, which may drain and reboot it as `apply_mode` allows.
    pub cluster_name: String,
    /// The URL of the Kubernetes API, such as `https://192.0.2.10:6443`. It can point to a load
    /// balancer, to one control plane, or to a virtual IP that `config_patches` gives the control
    /// planes. A change sends the node a new config, which may drain and reboot it as `apply_mode`
    /// allows.
    pub cluster_endpoint: String,
    /// The cluster's keys and tokens, usually `machine_secrets` of `talos_machine_secrets`.
    /// Defaults to the provider's `machine_secrets`. A change of a CA, an encryption key or the
    /// service account key fails the plan, or with `allow_cluster_rebuild` replaces the resource,
    /// which wipes the node. A change of a token or of the discovery identity sends the node a new
    /// config, which may drain and reboot it as `apply_mode` allows.
    pub machine_secrets: Option<MachineSecrets>,
    /// The host name of the node, which also names its Kubernetes Node. Without it, the name comes
    /// from a patch, or Talos chooses one. A change renames the node and deletes its old Kubernetes
    /// Node. Labels, pods and local volumes that are bound to the old name do not move.
    pub hostname: Option<String>,
    /// Extra host names and IP addresses (subject alternative names) for the certificates of the
    /// Talos API and the Kubernetes API. A change sends the node a new config, which may drain and
    /// reboot it as `apply_mode` allows.
    pub additional_sans: Option<Vec<String>>,
    /// The disk to install Talos on, such as `/dev/vda`. Without it, a patch must select a disk,
    /// unless the machine boots from an installed image or is a container. A change updates the
    /// node's config, but does not move an existing installation.
    pub install_disk: Option<String>,
    /// The Talos installer image, such as `ghcr.io/siderolabs/installer:v1.12.6`. Without it, a new
    /// machine is installed with the Image Factory schematic of the ISO that it booted from. A
    /// change to another release or schematic drains the node, upgrades it in place and reboots it.
    /// A downgrade or a skipped minor release fails the plan.
    pub install_image: Option<String>,
    /// The Talos config version (the "config contract"), from `v1.0` to `v1.14`. It selects the
    /// format and the defaults of the generated config, while `install_image` selects the release
    /// that runs. Defaults to `v1.12` for a new node, and an existing node keeps the version that
    /// it has. A change sends the node a new config, which may drain and reboot it as `apply_mode`
    /// allows.
    #[tf(optional, computed)]
    pub talos_version: Option<Parsed<Contract>>,
    /// The version of Kubernetes that the node runs. Defaults to `v1.34.3` for a new node, and an
    /// existing node keeps the version that it has. A change upgrades Kubernetes in place, which
    /// restarts the kubelet and any control plane components. A downgrade or a skipped minor
    /// release fails the plan.
    #[tf(optional, computed)]
    pub kubernetes_version: Option<Parsed<KubernetesVersion>>,
    /// Strategic merge or JSON6902 patches for the machine config, applied in order. A null is
    /// skipped, and `@path` reads a patch from a file. A file is read again during the apply, so
    /// plan again after you edit one. A change sends the node a new config, which may drain and
    /// reboot it as `apply_mode` allows.
    #[tf(sensitive)]
    pub config_patches: Patches,
    /// How a changed config takes effect. `auto` reboots the node only if the change needs it,
    /// `reboot` always reboots it, and `no_reboot` fails if the change needs a reboot. `staged`
    /// saves the config for the next boot, and `staged_if_needing_reboot` does so only if the
    /// change needs a reboot. A Talos upgrade through `install_image` reboots the node in every
    /// mode. Changing from a staged mode to another one puts a staged config into effect, which may
    /// reboot the node. Any other change is only recorded.
    #[tf(default = "auto", one_of = ApplyMode::NAMES)]
    pub apply_mode: String,
    /// How many workers may be out of service, or in the middle of a removal, at the same time. A
    /// change is only recorded, and does nothing to the node.
    #[tf(default = 1, range = 1..=1000)]
    pub max_unavailable: u32,
    /// How long evicting the node's pods may take, such as `"10m"`. If pods remain after that time,
    /// the upgrade or removal fails. A change is only recorded, and does nothing to the node.
    #[tf(default = "5m")]
    pub drain_timeout: Duration,
    /// Whether a removal continues despite pods that remain after `drain_timeout`, a Bound local
    /// volume, or an unreachable Kubernetes API. Apply this setting before you remove the node, or
    /// set the environment variable `SLIPWAY_FORCE_REMOVAL` instead. A change is only recorded, and
    /// does nothing to the node.
    #[tf(default = false)]
    pub force_removal: bool,
    /// The directory, on the machine that runs the apply, where an etcd snapshot is saved before an
    /// upgrade and before the last copy of the etcd data is wiped. A snapshot contains the
    /// cluster's Secrets. Set it to `""` to save no snapshots. A change is only recorded, and does
    /// nothing to the node.
    #[tf(default = "etcd-snapshots")]
    pub snapshot_directory: String,
    /// The path of an etcd snapshot to bootstrap the cluster from. Without it, a new cluster starts
    /// empty. Workers ignore it. A change to a new path restores that snapshot if no control plane
    /// holds etcd data, and otherwise fails the apply.
    pub restore_snapshot: Option<String>,
    /// Whether a Kubernetes upgrade also updates the objects of Talos's bootstrap manifests, such
    /// as kube-proxy and the inline manifests. A change is only recorded, and does nothing to the
    /// node.
    #[tf(default = true)]
    pub update_manifests: bool,
    /// Whether to allow a plan that ends in a new, empty cluster. That is a plan that replaces
    /// every control plane or the secrets, or one that finds that all control planes have lost
    /// their etcd data. A change is only recorded, and does nothing to the node.
    #[tf(default = false)]
    pub allow_cluster_rebuild: bool,
    /// Whether a removed node reboots into maintenance mode after its reset. With `false`, it stays
    /// powered off. A change is only recorded, and does nothing to the node.
    #[tf(default = true)]
    pub reboot_after_reset: bool,
    /// How long creating, updating and deleting the node may take. Defaults to 20 minutes for each
    /// operation.
    pub timeouts: Option<Timeouts>,
    /// The SHA-256 digest of the settings in the node's machine config. The config itself is not
    /// stored in the state.
    #[tf(computed)]
    pub config_digest: Option<String>,
    /// The state of the node. It is `joined` for a member of the cluster, `maintenance` for a
    /// machine without a config, `not_joined` for a control plane that is not in etcd, or
    /// `unfinished` after an interrupted step. The next apply repairs the last three.
    #[tf(computed)]
    pub status: Option<Parsed<TalosNodeStatus>>,
    /// The name of the node's Kubernetes Node.
    #[tf(computed)]
    pub node_name: Option<String>,
    /// The SMBIOS UUID of the machine. If a configured machine with another UUID answers at the
    /// node's address, Slipway does not change or reset it.
    #[tf(computed)]
    pub machine_uuid: Option<String>,
    /// The Talos release that the node runs.
    #[tf(computed)]
    pub running_talos_version: Option<String>,
    /// The Kubernetes version with which the node was last seen healthy.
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
        found.ok_or_else(|| {
            Diagnostic::invalid("The machine type must be `controlplane` or `worker`.")
        })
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
