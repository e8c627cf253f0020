//! Describing a node to the membership engine.

use std::sync::Arc;

use slipway_membership::{Goal, Job, Joined, NodeRole, RemovalPlan, Restore, Wanted};
use slipway_talos_config::MachineConfig;
use slipway_version::Version;
use slipway_wait::Deadline;

use super::TalosNodeStatus::{Maintenance, Unfinished};
use super::{PriorTalosNode, TalosNode, TalosNodeSpec, TalosNodeState};
use crate::address::short_name;
use crate::distribution::{FormerMember, ManifestSync, Scope, TalosDistribution, Target};
use crate::machine_uuid::is_uuid;
use crate::{Rollback, TalosNotice, TalosRoute};

#[derive(Clone, Copy)]
pub(super) enum Operation<'a> {
    Create,
    Update(&'a PriorTalosNode),
    Remove(&'a PriorTalosNode),
}

impl TalosNode<'_> {
    /// Only a removal may lack the `config`.
    pub(super) fn job(
        &self,
        operation: Operation,
        config: Option<&MachineConfig>,
        route: &TalosRoute,
        deadline: Deadline,
    ) -> Result<Job, TalosNotice> {
        let spec = self.spec;
        let target = self.target(operation, config, route)?;
        let wanted = Wanted {
            goal: if target.config.is_some() { Goal::Present } else { Goal::Absent },
            role: spec.role,
            name: operation.node_name(target.config.as_ref()),
            kubernetes: (target.config.as_ref().and_then(MachineConfig::kubernetes_version))
                .and_then(Version::of)
                .filter(|_| !spec.apply_mode.may_stage()),
            installs_before_bootstrap: true,
            joined: match operation.prior() {
                Some(prior) if prior.has_joined => Joined::Yes,
                _ => Joined::No,
            },
            is_new: matches!(operation, Operation::Create),
            may_rebuild: spec.may_rebuild,
            restore: operation.restore(spec),
            is_forced: false,
        };
        let known_name = operation.updated().and_then(|prior| prior.state.node_name.clone());
        Ok(Job {
            former_name: known_name,
            distribution: Arc::new(TalosDistribution::new(target)),
            wanted,
            address: spec.address.to_string(),
            max_unavailable: spec.max_unavailable,
            is_resumed: operation.updated().is_some_and(|prior| prior.state.is(Unfinished)),
            drain_limit: spec.drain_timeout,
            snapshot_folder: spec.snapshot_folder.clone(),
            deadline,
            removal: RemovalPlan::default(),
        })
    }

    pub(super) fn target(
        &self,
        operation: Operation,
        config: Option<&MachineConfig>,
        route: &TalosRoute,
    ) -> Result<Target, TalosNotice> {
        let spec = self.spec;
        let kubernetes = self.kubernetes(config)?;
        let is_leaving = matches!(operation, Operation::Remove(_));
        let config = config.filter(|_| !is_leaving);
        let name = operation.node_name(config);
        Ok(Target {
            route: route.clone(),
            role: spec.role,
            address: spec.address.clone(),
            control_planes: spec.control_planes.clone(),
            scope: Scope::Whole,
            endpoints: spec.control_plane_endpoints.clone(),
            former_member: operation.former_member(spec.role, name.as_deref()),
            former_name: operation.former_name(config).filter(|_| !spec.apply_mode.may_stage()),
            kubernetes: Some(kubernetes),
            config: config.cloned(),
            apply_mode: spec.apply_mode,
            rollback: operation.state().map_or(Rollback::Never, TalosNodeState::rollback),
            may_install: operation.may_install(),
            machine_uuids: operation.machine_uuids(spec),
            heeds_schematic: operation.updated().is_none_or(PriorTalosNode::heeds_schematic),
            outwaits_discovered: false,
            restore_snapshot: spec.restore_snapshot.clone(),
            manifests: operation.manifests(spec),
            saves_keys: is_leaving && spec.has_secrets_in_state,
            reboots_after_reset: spec.reboots_after_reset,
        })
    }
}

impl<'a> Operation<'a> {
    fn updated(self) -> Option<&'a PriorTalosNode> {
        if let Self::Update(prior) = self { Some(prior) } else { None }
    }

    fn prior(self) -> Option<&'a PriorTalosNode> {
        match self {
            Self::Create => None,
            Self::Update(prior) | Self::Remove(prior) => Some(prior),
        }
    }

    fn state(self) -> Option<&'a TalosNodeState> {
        self.prior().map(|prior| &prior.state)
    }

    fn node_name(self, config: Option<&MachineConfig>) -> Option<String> {
        let known = self.state().and_then(|state| state.node_name.clone());
        let is_renamed = self.former_name(config).is_some();
        known.filter(|_| !is_renamed).or_else(|| config?.hostname().map(short_name))
    }

    pub fn former_name(self, config: Option<&MachineConfig>) -> Option<String> {
        let new = config?.hostname().map(short_name)?;
        self.state()?.node_name.clone().filter(|old| short_name(old) != new)
    }

    pub fn former_member(self, role: NodeRole, name: Option<&str>) -> Option<FormerMember> {
        let state = self.state().filter(|_| role == NodeRole::ControlPlane)?;
        let by_name = || Some(FormerMember::Named(name?.into()));
        state.etcd_member.map(FormerMember::Id).or_else(by_name)
    }

    pub fn may_install(self) -> bool {
        self.updated().is_none_or(|it| it.state.is(Maintenance) || it.state.machine_uuid.is_none())
    }

    /// The machine that the node has been counts too, whatever its `machine_id` is.
    pub fn machine_uuids(self, spec: &TalosNodeSpec) -> Vec<String> {
        let Some(id) = spec.machine_id.clone().filter(|id| is_uuid(id)) else { return Vec::new() };
        [id].into_iter().chain(self.state().and_then(|it| it.machine_uuid.clone())).collect()
    }

    pub fn restore(self, spec: &TalosNodeSpec) -> Restore {
        match self.prior().and_then(PriorTalosNode::spec) {
            _ if spec.role == NodeRole::Worker || spec.restore_snapshot.is_none() => Restore::No,
            Some(before) if !spec.restores_anew(before) => Restore::IfEmpty,
            _ => Restore::Required,
        }
    }

    pub fn manifests(self, spec: &TalosNodeSpec) -> ManifestSync {
        let before = self.updated().and_then(PriorTalosNode::spec);
        match before.and_then(|before| spec.new_kubernetes(before)) {
            _ if !spec.syncs_manifests() => ManifestSync::Never,
            Some(version) => ManifestSync::For(version),
            None => ManifestSync::IfDue,
        }
    }
}
