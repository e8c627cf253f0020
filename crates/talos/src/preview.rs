//! What a plan says about a change to a node's config. Values are never shown.

use slipway_api::Kind;
use slipway_talos_config::{MachineConfig, changed_identity, changed_paths, needs_reboot};

use crate::boot_time::changes_boot_setting;
use crate::{ApplyMode, Harm, TalosConnection, TalosNotice};

const MOST_PATHS: usize = 20;

pub struct ConfigPreview<'a> {
    pub node: &'a str,
    pub old: &'a MachineConfig,
    pub new: &'a MachineConfig,
    pub mode: ApplyMode,
    /// Whether the same apply upgrades Talos first, and so reboots the node whatever its config.
    pub follows_upgrade: bool,
    /// The node, if it answers. It knows best what it reboots for.
    pub connection: Option<&'a TalosConnection>,
}

impl ConfigPreview<'_> {
    /// Warns of the changed paths and of a reboot. Returns whether the change needs one.
    pub async fn report(&self, notices: &mut Vec<TalosNotice>) -> Result<bool, TalosNotice> {
        let Self { node, old, new, mode, follows_upgrade, connection } = *self;
        let mut paths = changed_paths(old, new);
        if paths.is_empty() {
            return Ok(false);
        }
        let mut needs_one = needs_reboot(old, new) || changes_boot_setting(old, new);
        if let Some(connection) = connection {
            match connection.would_reboot(new, ApplyMode::Auto).await {
                Ok(answer) => needs_one = answer,
                // An upgrade in the same apply may be what makes the config valid.
                Err(error)
                    if error.kind == Kind::Refused
                        && old.install_image() == new.install_image() =>
                {
                    let summary = format!("Talos on node {node} rejects the new config");
                    return Err(TalosNotice::error(summary, error));
                }
                Err(_) => {}
            }
        }
        if paths.len() > MOST_PATHS {
            let more = paths.len() - MOST_PATHS;
            paths.splice(MOST_PATHS.., [format!("and {more} more")]);
        }
        let paths = format!("These settings change: {}.", paths.join(", "));
        let summary = match (mode, needs_one) {
            (ApplyMode::NoReboot, true) => {
                let summary = format!("Node {node} needs a reboot for this change");
                let error = TalosNotice::error(summary, paths);
                return Err(error.advise(
                    "`apply_mode` is `no_reboot`. Set it to `auto` to allow the reboot, or to \
                     `staged` to keep the change for the node's next boot.",
                ));
            }
            (ApplyMode::Reboot, _) | (ApplyMode::Auto, true) => match follows_upgrade {
                true => "After the upgrade, the node reboots again for its new config".into(),
                false => format!("Applying this plan reboots node {node}"),
            },
            (ApplyMode::Staged, _) | (ApplyMode::StagedIfNeedingReboot, true) => {
                match follows_upgrade {
                    true => "After the upgrade, the new config is staged for the next boot".into(),
                    false => format!(
                        "Applying this plan stages a config on node {node} for its next boot"
                    ),
                }
            }
            _ if follows_upgrade => "After the upgrade, the node gets its new config".into(),
            _ => format!("Applying this plan reconfigures node {node} without a reboot"),
        };
        let reboots = matches!((mode, needs_one), (ApplyMode::Reboot, _) | (ApplyMode::Auto, true));
        let harm = if reboots { Harm::Reboot } else { Harm::Slight };
        notices.push(TalosNotice::warning(summary, paths).causing(harm));
        Ok(needs_one)
    }
}

/// Refuses a config that drops a key on which the cluster's data or trust depends.
pub fn check_identity(
    node: &str,
    old: &MachineConfig,
    new: &MachineConfig,
) -> Result<(), TalosNotice> {
    match changed_identity(old, new).as_slice() {
        [] => Ok(()),
        lost => Err(TalosNotice::new_identity(node, &lost.join(", "))),
    }
}
