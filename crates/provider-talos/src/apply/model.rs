//! The declaration of `talos_machine_configuration_apply`.

use slipway_plugin::{Model, Result, Timeouts};
use slipway_talos::{ApplyMode, TalosNotice, apply_patches};
use slipway_talos_config::MachineConfig;

use super::text::ConfigText;
use crate::arguments::{ClientConfiguration, Patches, is_address};
use crate::notices::diagnostic;

/// The hash of a node that has no config.
pub const NO_CONFIG: &str = "";

/// Applies a machine config to a Talos node, and applies it again after drift or after the machine
/// is rebuilt. Running nodes are changed one at a time, and each must be healthy before the next
/// one starts. This resource does not upgrade Talos itself.
///
/// Destroying this resource leaves the node running, unless `on_destroy.reset` is `true`.
#[derive(Model)]
pub(crate) struct Apply {
    /// Always `machine_configuration_apply`.
    #[tf(computed)]
    pub id: Option<String>,
    /// The IP address or host name of the node. A change applies the config to the machine at the
    /// new address, and does not reset the old one.
    #[tf(check = is_address)]
    pub node: String,
    /// The address to connect to in order to reach the node: another address of the node, or a
    /// control plane that forwards requests to it. Defaults to `node`. A change is only recorded,
    /// and does nothing to the node.
    #[tf(optional, computed, check = is_address)]
    pub endpoint: Option<String>,
    /// The credentials for the Talos API, usually `client_configuration` of
    /// `talos_machine_secrets`. Set either this or `client_configuration_wo`. A change is only
    /// recorded, and does nothing to the node.
    pub client_configuration: Option<ClientConfiguration>,
    /// The write-only form of `client_configuration`, which stays out of the plan and the state. A
    /// refresh or a reset then needs credentials in the provider block. A change does nothing to
    /// the node.
    #[tf(write_only)]
    pub client_configuration_wo: Option<ClientConfiguration>,
    /// The machine config to apply, as YAML, usually `machine_configuration` of the
    /// `talos_machine_configuration` data source. Set either this or
    /// `machine_configuration_input_wo`. A change sends the node the new config, which may reboot
    /// it, without a drain, as `apply_mode` allows.
    pub machine_configuration_input: Option<ConfigText>,
    /// The write-only form of `machine_configuration_input`, which stays out of the plan and the
    /// state. A change sends the node the new config, which may reboot it, without a drain, as
    /// `apply_mode` allows.
    #[tf(write_only)]
    pub machine_configuration_input_wo: Option<ConfigText>,
    /// Strategic merge or JSON6902 patches for the machine config, applied in order. A null is
    /// skipped, and `@path` reads a patch from a file. A file is read again during the apply, so
    /// plan again after you edit one. A change sends the node the new config, which may reboot it,
    /// without a drain, as `apply_mode` allows.
    #[tf(sensitive)]
    pub config_patches: Patches,
    /// How a changed config takes effect. `auto` reboots the node only if the change needs it,
    /// `reboot` always reboots it, and `no_reboot` fails if the change needs a reboot. `staged`
    /// saves the config for the next boot, and `staged_if_needing_reboot` does so only if the
    /// change needs a reboot. Changing from a staged mode to another one puts a staged config into
    /// effect, which may reboot the node. Any other change is only recorded.
    #[tf(default = "auto", one_of = ApplyMode::NAMES)]
    pub apply_mode: String,
    /// Whether a new config may replace a CA or an encryption key, as a key rotation does. Defaults
    /// to `false`, and such a plan then fails. A change is only recorded, and does nothing to the
    /// node.
    pub allow_identity_change: Option<bool>,
    /// Whether to leave changes that were made on the node alone, and send the config only when it
    /// changes in Terraform. Defaults to `false`. A change to `false` reverts any existing drift,
    /// which may reboot the node.
    pub ignore_drift: Option<bool>,
    /// What destroying this resource does to the node. Without it, the node is left running. A
    /// change is only recorded, so apply it before you destroy the resource.
    pub on_destroy: Option<OnDestroy>,
    /// The directory, on the machine that runs the apply, where a reset saves an etcd snapshot
    /// before it wipes the last copy of the etcd data. Set it to `""` to save no snapshot. Defaults
    /// to `etcd-snapshots`. A change is only recorded, and does nothing to the node.
    pub snapshot_directory: Option<String>,
    /// Whether to allow a plan that resets every control plane that holds the etcd data while it
    /// keeps or adds another one, which loses the cluster's data. Defaults to `false`. A change is
    /// only recorded, and does nothing to the node.
    pub allow_cluster_rebuild: Option<bool>,
    /// How long applying the config or resetting the node may take. Defaults to 10 minutes for each
    /// operation.
    pub timeouts: Option<Timeouts>,
    /// The machine config with `config_patches` applied. It is null if the input is write-only.
    #[tf(computed)]
    pub machine_configuration: Option<ConfigText>,
    /// The SHA-256 digest of the patched machine config. It is empty while the node is in
    /// maintenance mode.
    #[tf(computed)]
    pub machine_configuration_hash: Option<String>,
    /// The mode in which the config is applied. It equals `apply_mode`, except that
    /// `staged_if_needing_reboot` becomes `staged` or `auto`.
    #[tf(computed)]
    pub resolved_apply_mode: Option<String>,
}

#[derive(Model)]
pub(crate) struct OnDestroy {
    /// Whether a destroy resets the node. A reset wipes the node's config and /var, including its
    /// etcd data and any local volumes there.
    #[tf(default = false)]
    pub reset: bool,
    /// Whether the node is drained before the reset. A graceful reset fails if a
    /// PodDisruptionBudget blocks the drain, if the node has a Bound local volume, or if the
    /// Kubernetes API is unreachable. A control plane leaves etcd with either setting.
    #[tf(default = true)]
    pub graceful: bool,
    /// Whether the node reboots into maintenance mode after the reset. With `false`, it stays
    /// powered off.
    #[tf(default = false)]
    pub reboot: bool,
}

impl Apply {
    /// The config that the state holds.
    pub fn applied(&self) -> Option<&MachineConfig> {
        self.machine_configuration.as_ref()?.config().ok()
    }

    pub fn mode(&self) -> ApplyMode {
        ApplyMode::named(&self.apply_mode)
    }

    /// The patched input, and the patches' warnings.
    pub fn wanted(
        input: &ConfigText,
        patches: &Patches,
    ) -> Result<(MachineConfig, Vec<TalosNotice>)> {
        let mut config = input.config()?.clone();
        let warnings = apply_patches(&mut config, patches.as_deref().unwrap_or_default())
            .map_err(diagnostic)?;
        Ok((config, warnings))
    }
}
