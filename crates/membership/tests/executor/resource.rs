//! What a node's resource gives the engine. It knows its own state and arguments, and no more.

use std::sync::Arc;

use slipway_membership::{
    Consent, Coordinator, Goal, Job, Joined, NextNode, NodeRecord, NodeRole, RemovalPlan, Restore,
    Safeguards, Survey, Wanted,
};
use slipway_wait::Deadline;

use crate::cluster::Cluster;
use crate::node::{ModelNode, Signals, Style};
use crate::world::{Software, address, name, role};

/// A resource's address in the state.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub host: usize,
    pub name: u32,
}

#[derive(Debug, Clone)]
pub struct Resource {
    pub host: usize,
    pub declared: Vec<usize>,
    pub software: Software,
    pub machine_id: u32,
    pub restore_snapshot: Option<String>,
    pub has_joined: bool,
    pub is_unfinished: bool,
    pub seems_empty: bool,
    pub is_tainted: bool,
}

impl Resource {
    pub fn record(&self) -> NodeRecord {
        NodeRecord {
            address: address(self.host),
            name: Some(name(self.host)),
            machine: Some(address(self.host)),
            machine_id: Some(self.machine_id.to_string()),
            role: role(self.host),
            control_planes: self.declared.iter().copied().map(address).collect(),
            joined: if self.has_joined { Joined::Yes } else { Joined::No },
            has_external_datastore: false,
            restore_snapshot: self.restore_snapshot.clone(),
        }
    }

    pub fn restores_anew(&self, prior: Option<&Self>) -> bool {
        role(self.host) == NodeRole::ControlPlane
            && self.restore_snapshot.is_some()
            && prior.is_none_or(|it| it.restore_snapshot != self.restore_snapshot)
    }
}

impl Cluster {
    pub fn consent(&self) -> Consent {
        Consent { may_rebuild: self.may_rebuild, restore_snapshot: self.restore_snapshot.clone() }
    }

    pub fn next_node(&self, host: usize, is_known: bool) -> NextNode {
        let address = is_known.then(|| address(host));
        NextNode {
            machine: address.clone(),
            address,
            name: Some(name(host)),
            role: role(host),
            control_planes: self
                .control_planes()
                .into_iter()
                .filter(|_| is_known)
                .map(crate::world::address)
                .collect(),
            consent: self.consent(),
            safeguards: Safeguards::default(),
        }
    }

    /// A host that does not answer keeps its state.
    pub fn refresh(&self, resource: &mut Resource) {
        let world = self.world();
        let (host, machine) = (&world.hosts[resource.host], world.machine(resource.host));
        if host.is_up() {
            resource.software = host.installed.unwrap_or(resource.software);
            resource.seems_empty = !machine.is_installed();
            resource.has_joined |= machine.is_healthy();
            let is_current =
                host.node.as_ref().is_some_and(|it| it.kubelet == resource.software.version);
            resource.is_unfinished = !world.is_in_service(resource.host) || !is_current;
        }
    }

    pub async fn survey(&self, coordinator: &Coordinator, resource: &Resource) -> Option<Survey> {
        coordinator.survey(&self.model(resource, false, &Signals::default())).await.ok()
    }

    /// With no `removal`, the node is to be as `resource` says.
    pub fn job(
        &self,
        resource: &Resource,
        prior: Option<&Resource>,
        removal: Option<RemovalPlan>,
        signals: &Signals,
    ) -> Job {
        let (at, stays) = (resource.host, removal.is_none());
        let may_restore = role(at) == NodeRole::ControlPlane && resource.restore_snapshot.is_some();
        Job {
            wanted: Wanted {
                goal: if stays { Goal::Present } else { Goal::Absent },
                role: role(at),
                name: Some(name(at)),
                kubernetes: Some(resource.software.version),
                installs_before_bootstrap: self.style == Style::Talos,
                joined: prior.map_or(Joined::No, |it| it.record().joined),
                is_new: prior.is_none(),
                may_rebuild: self.may_rebuild,
                restore: match may_restore {
                    false => Restore::No,
                    true if resource.restores_anew(prior) => Restore::Required,
                    true => Restore::IfEmpty,
                },
                is_forced: self.is_forced,
            },
            address: address(at),
            former_name: None,
            max_unavailable: self.max_unavailable,
            is_resumed: stays && prior.is_some_and(|it| it.is_unfinished && !it.seems_empty),
            drain_limit: self.timeout / 4,
            snapshot_folder: self.saves_snapshots.then(|| "snapshots".into()),
            deadline: Deadline::new(self.timeout, signals.ctrl_c.clone()),
            removal: removal.unwrap_or_default(),
            distribution: Arc::new(self.model(resource, stays, signals)),
        }
    }

    fn model(&self, resource: &Resource, stays: bool, signals: &Signals) -> ModelNode {
        ModelNode {
            world: self.shared.clone(),
            signals: signals.clone(),
            style: self.style,
            at: resource.host,
            declared: resource.declared.clone(),
            wanted: stays.then_some(resource.software),
            restores: resource.restore_snapshot.is_some(),
            settings_change: self.settings_change,
            before: self.world().hosts[resource.host].installed,
            accidents_at_last_look: 0.into(),
            has_installed: false.into(),
        }
    }
}
