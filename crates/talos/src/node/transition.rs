//! What it means for a running node to go from one config to another.

use slipway_talos_config::{Downgrade, MachineConfig};
use slipway_version::Version;

use super::TalosNodeState;
use crate::address::short_name;
use crate::upgrade::{check_upgrade, needs_upgrade};
use crate::{Rollback, SpecField, TalosNotice, check_identity};

pub(super) struct Transition<'a> {
    pub node: &'a str,
    pub state: &'a TalosNodeState,
    /// The release of Talos that the node runs.
    pub release: Option<&'a str>,
    pub old: &'a MachineConfig,
    /// Whether the node was seen to have `old` in force.
    pub is_active: bool,
    pub new: &'a MachineConfig,
}

impl Transition<'_> {
    /// Refuses new keys and unsupported upgrades. Warns of an upgrade of Talos, and of a new name.
    pub fn check(&self, notices: &mut Vec<TalosNotice>) -> Result<(), TalosNotice> {
        let Self { node, state, release, old, is_active, new } = *self;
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
        if let Some((release, image)) = release.zip(new.install_image())
            && needs_upgrade(release, old.install_image(), image)
        {
            check_upgrade(release, image)
                .map_err(|why| unsupported("Talos", why).at(SpecField::InstallImage))?;
            let detail = format!(
                "Once it has the lock it is drained, and upgraded from {release} to {image}."
            );
            notices.push(TalosNotice::warning(format!("Node {node} will reboot"), detail));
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

fn unsupported(what: &str, why: String) -> TalosNotice {
    TalosNotice::error(format!("Unsupported {what} upgrade"), why)
}
