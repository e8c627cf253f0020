//! Which versions a pool's nodes may move to.

use slipway_membership::KUBELET_LAG;
use slipway_version::Version;

use super::roster::Roster;
use crate::{ObservedPool, PoolSpec};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Component {
    Kubernetes,
    System,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VersionFault {
    pub component: Component,
    pub reason: String,
}

/// A node that was upgraded by hand is no fault until the pool has to change it.
pub fn check_versions(spec: &PoolSpec, observed: &ObservedPool) -> Result<(), VersionFault> {
    let (roster, wanted) = (Roster::new(spec, observed), spec.versions);
    let oldest = observed.oldest_node.as_ref().and_then(|it| Some((&it.name, it.kubernetes()?)));
    if let Some((name, oldest)) = oldest.filter(|_| spec.is_control_plane())
        && wanted.kubernetes.minor > oldest.minor + KUBELET_LAG
    {
        let reason = format!(
            "The kubelet of {name} runs {oldest}, and may be at most {KUBELET_LAG} minor \
             releases behind the control plane. The highest allowed version is v1.{}. Upgrade \
             the pool of {name} first.",
            oldest.minor + KUBELET_LAG
        );
        return Err(VersionFault { component: Component::Kubernetes, reason });
    }
    for member in roster.serving.iter().filter(|it| !observed.is_unadopted(it)) {
        let is_outdated = roster.is_outdated(member);
        let is_touched = is_outdated || !roster.changes_of(member).is_empty();
        // An upgrade that failed may be taken back.
        let is_judged = spec.size > 0 && is_touched && !member.machine.mark.is_changing();
        let Some(node) = member.node.as_ref().filter(|_| is_judged) else { continue };
        let check = |component, old: Option<Version>, new: Option<Version>| {
            let Some((old, new)) = old.zip(new) else { return Ok(()) };
            // A new worker may be any number of releases ahead of the one that it replaces.
            if is_outdated && !spec.is_control_plane() && old <= new {
                return Ok(());
            }
            old.check_upgrade_to(new).map_err(|why| VersionFault {
                component,
                reason: format!("{} cannot move to {new}. {why}", member.name()),
            })
        };
        check(Component::Kubernetes, node.kubernetes(), Some(wanted.kubernetes))?;
        check(Component::System, node.system_version(), wanted.system)?;
    }
    Ok(())
}
