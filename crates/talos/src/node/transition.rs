//! What it means for a running node to go from one config to another.

use slipway_talos_config::{Downgrade, MachineConfig};
use slipway_version::Version;

use super::TalosNodeState;
use crate::address::short_name;
use crate::running_image::RunningImage;
use crate::upgrade::check_upgrade;
use crate::{Rollback, SpecField, TalosNotice, check_identity};

pub(super) struct Transition<'a> {
    pub node: &'a str,
    pub state: &'a TalosNodeState,
    pub running: Option<&'a RunningImage>,
    pub old: &'a MachineConfig,
    /// Whether the node was seen to have `old` in force.
    pub is_active: bool,
    pub new: &'a MachineConfig,
}

impl Transition<'_> {
    /// Refuses new keys and unsupported upgrades. Warns of an upgrade of Talos, and of a new name.
    pub fn check(&self, notices: &mut Vec<TalosNotice>) -> Result<(), TalosNotice> {
        let Self { node, state, running: running_image, old, is_active, new } = *self;
        check_identity(node, old, new)?;

        if let Some(downgrade) = Downgrade::of_kubernetes(old, new)
            && is_active
            && state.rollback() == Rollback::Never
        {
            let error = TalosNotice::kubernetes_downgrade(node, &downgrade);
            return Err(error.at(SpecField::KubernetesVersion));
        }
        // What the node was last healthy with, so that a version that never ran can be taken back.
        let running = state.kubernetes_version.as_deref().or(old.kubernetes_version());
        if let Some((old, new)) =
            running.and_then(Version::of).zip(new.kubernetes_version().and_then(Version::of))
        {
            old.check_upgrade_to(new)
                .map_err(|why| unsupported("Kubernetes", why).at(SpecField::KubernetesVersion))?;
        }
        if let Some((running, image)) = running_image.zip(new.install_image()) {
            notices.extend(review_upgrade(node, running, image)?);
        }
        if let Some((old, new)) = state.node_name.as_ref().zip(new.hostname().map(short_name))
            && short_name(old) != new
        {
            let detail = format!(
                "Node {old} is deleted, and the labels, pods and local volumes that are bound to it do not follow."
            );
            notices
                .push(TalosNotice::warning(format!("Node {node} will be renamed {new}"), detail));
        }
        Ok(())
    }
}

impl TalosNodeState {
    /// For a plan that knows the installer `new`, but too little to render the config.
    pub fn review_installer(
        &self,
        node: &str,
        old: Option<&str>,
        new: &str,
    ) -> Option<TalosNotice> {
        match review_upgrade(node, &self.running_image(old)?, new) {
            Ok(warning) => warning,
            // An upgrade by hand blocks no plan.
            Err(error) => (old != Some(new)).then_some(error),
        }
    }
}

/// The warning of an upgrade, if `image` calls for one.
fn review_upgrade(
    node: &str,
    running: &RunningImage,
    image: &str,
) -> Result<Option<TalosNotice>, TalosNotice> {
    if !running.needs_upgrade(image) {
        return Ok(None);
    }
    let release = &running.release;
    check_upgrade(release, image)
        .map_err(|why| unsupported("Talos", why).at(SpecField::InstallImage))?;
    let mut detail =
        format!("Once it has the lock it is drained, and upgraded from {release} to {image}.");
    if let Some(own) = running.schematic_other_than(image) {
        detail += &format!(" It runs the schematic {own}.");
    }
    Ok(Some(TalosNotice::warning(format!("Node {node} will reboot"), detail)))
}

fn unsupported(what: &str, why: String) -> TalosNotice {
    TalosNotice::error(format!("Unsupported {what} upgrade"), why)
}
