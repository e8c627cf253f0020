//! What a plan says about a change to a node's config. Values are never shown.

use slipway_api::Kind;
use slipway_talos_config::{MachineConfig, changed_identity, changed_paths, needs_reboot};

use crate::boot_time::changes_boot_setting;
use crate::{ApplyMode, TalosConnection, TalosNotice};

const MOST_PATHS: usize = 20;

pub struct ConfigPreview<'a> {
    pub node: &'a str,
    pub old: &'a MachineConfig,
    pub new: &'a MachineConfig,
    pub mode: ApplyMode,
    /// The node, if it answers. It knows best what it reboots for.
    pub connection: Option<&'a TalosConnection>,
}

impl ConfigPreview<'_> {
    /// Warns of the changed paths and of a reboot. Returns whether the change needs one.
    pub async fn report(&self, notices: &mut Vec<TalosNotice>) -> Result<bool, TalosNotice> {
        let Self { node, old, new, mode, connection } = *self;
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
                    let summary = format!("Node {node} refuses its new config");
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
                return Err(error.advise("`apply_mode` is `no_reboot`."));
            }
            (ApplyMode::Reboot, _) | (ApplyMode::Auto, true) => "will reboot",
            (ApplyMode::Staged, _) | (ApplyMode::StagedIfNeedingReboot, true) => {
                "will get a config for its next boot"
            }
            _ => "will get a new config, without a reboot",
        };
        notices.push(TalosNotice::warning(format!("Node {node} {summary}"), paths));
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
