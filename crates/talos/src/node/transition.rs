//! What it means for a running node to go from one config to another.

use slipway_talos_config::{Downgrade, MachineConfig};
use slipway_version::Version;

use super::TalosNodeState;
use crate::address::short_name;
use crate::running_image::RunningImage;
use crate::upgrade::check_upgrade;
use crate::{Harm, Rollback, SpecField, TalosNotice, check_identity};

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
    pub fn upgrades_talos(&self) -> bool {
        self.running
            .zip(self.new.install_image())
            .is_some_and(|(it, image)| it.needs_upgrade(image))
    }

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
            old.check_upgrade_to(new).map_err(|why| {
                unsupported("Kubernetes", node, why).at(SpecField::KubernetesVersion)
            })?;
        }
        if let Some((running, image)) = running_image.zip(new.install_image()) {
            notices.extend(review_upgrade(node, running, image)?);
        }
        if let Some((old, new)) = state.node_name.as_ref().zip(new.hostname().map(short_name))
            && short_name(old) != new
        {
            let detail = format!(
                "The Kubernetes Node {old} is deleted. Labels, pods and local volumes that are \
                 bound to the old name do not move to the new Node."
            );
            notices.push(
                TalosNotice::warning(
                    format!("Applying this plan renames node {node} to {new}"),
                    detail,
                )
                .causing(Harm::Rename),
            );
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
        .map_err(|why| unsupported("Talos", node, why).at(SpecField::InstallImage))?;
    let mut detail = format!(
        "The node is drained, upgraded from Talos {release} with the installer {image}, and \
         rebooted."
    );
    if let Some(own) = running.schematic_other_than(image) {
        detail += &format!(" The installer replaces the node's schematic, {own}.");
    }
    Ok(Some(
        TalosNotice::warning(
            format!("Applying this plan reboots node {node} to upgrade Talos"),
            detail,
        )
        .causing(Harm::Reboot),
    ))
}

fn unsupported(what: &str, node: &str, why: String) -> TalosNotice {
    TalosNotice::error(format!("Unsupported {what} upgrade of node {node}"), why)
}
