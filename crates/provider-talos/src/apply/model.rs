//! The declaration of `talos_machine_configuration_apply`.

use slipway_plugin::{Model, Result, Timeouts};
use slipway_talos::{ApplyMode, TalosNotice, apply_patches};
use slipway_talos_config::MachineConfig;

use super::text::ConfigText;
use crate::arguments::{ClientConfiguration, Patches, is_address};
use crate::notices::diagnostic;

/// The hash of a node that has no config.
pub const NO_CONFIG: &str = "";

/// Gives a node a machine config, and gives it again after a drift or a rebuild. Running nodes
/// change one at a time, and each must be healthy before the next starts.
#[derive(Model)]
pub(crate) struct Apply {
    /// Always `machine_configuration_apply`.
    #[tf(computed)]
    pub id: Option<String>,
    /// The node.
    #[tf(check = is_address)]
    pub node: String,
    /// Where to dial for it. Defaults to `node`.
    #[tf(optional, computed, check = is_address)]
    pub endpoint: Option<String>,
    /// From `talos_machine_secrets`.
    pub client_configuration: Option<ClientConfiguration>,
    /// The same, kept out of plan and state.
    #[tf(write_only)]
    pub client_configuration_wo: Option<ClientConfiguration>,
    /// From `talos_machine_configuration`.
    pub machine_configuration_input: Option<ConfigText>,
    /// The same, kept out of plan and state.
    #[tf(write_only)]
    pub machine_configuration_input_wo: Option<ConfigText>,
    /// Strategic merge or JSON6902 patches, applied in order. `@path` reads a file.
    #[tf(sensitive)]
    pub config_patches: Patches,
    /// Whether a change may reboot the node.
    #[tf(default = "auto", one_of = ApplyMode::NAMES)]
    pub apply_mode: String,
    /// Lets a change replace a CA or an encryption key, as a rotation does.
    pub allow_identity_change: Option<bool>,
    /// Sends the config only when it changes here, whatever has happened to the node since.
    pub ignore_drift: Option<bool>,
    /// What destroying this resource does to the node. By default, nothing.
    pub on_destroy: Option<OnDestroy>,
    /// Where a reset saves an etcd snapshot before it wipes the cluster's last copy, on the machine
    /// that runs the apply. Defaults to `etcd-snapshots`, and `""` saves none.
    pub snapshot_directory: Option<String>,
    /// Allows a plan that resets every control plane that holds the cluster's data, and keeps or
    /// adds another.
    pub allow_cluster_rebuild: Option<bool>,
    /// Each defaults to `10m`.
    pub timeouts: Option<Timeouts>,
    /// The patched config, unless the input is write-only.
    #[tf(computed)]
    pub machine_configuration: Option<ConfigText>,
    /// The SHA-256 of that config. It is empty while the node is in maintenance mode.
    #[tf(computed)]
    pub machine_configuration_hash: Option<String>,
    /// `apply_mode`, except that `staged_if_needing_reboot` becomes `staged` or `auto`.
    #[tf(computed)]
    pub resolved_apply_mode: Option<String>,
}

#[derive(Model)]
pub(crate) struct OnDestroy {
    /// Wipes the node's config and its /var.
    #[tf(default = false)]
    pub reset: bool,
    /// Drains it first, and stops for a PodDisruptionBudget, a Bound local volume or a Kubernetes
    /// API that does not answer. A control plane leaves etcd either way.
    #[tf(default = true)]
    pub graceful: bool,
    /// Brings it back in maintenance mode. Otherwise it stays off.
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
