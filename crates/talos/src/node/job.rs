//! Describing a node to the membership engine.

use std::sync::Arc;

use slipway_membership::{Goal, Job, NodeRole, Wanted};
use slipway_talos_config::MachineConfig;
use slipway_version::Version;
use slipway_wait::Deadline;

use super::TalosNodeStatus::{Maintenance, Unfinished};
use super::{PriorTalosNode, TalosNode, TalosNodeSpec, TalosNodeState};
use crate::address::short_name;
use crate::distribution::{FormerMember, InitialData, TalosDistribution, Target};
use crate::{TalosAddress, TalosNotice, TalosRoute};

#[derive(Clone, Copy)]
pub(super) enum Operation<'a> {
    Create,
    Update(&'a PriorTalosNode),
    Remove(&'a TalosNodeState),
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
        let kubernetes = self.kubernetes(config)?;
        let is_leaving = matches!(operation, Operation::Remove(_));
        let config = config.filter(|_| !is_leaving);
        let name = operation.node_name(config);
        let target = Target {
            route: route.clone(),
            role: spec.role,
            address: spec.address.clone(),
            control_planes: spec.control_planes.clone(),
            endpoints: spec.control_plane_endpoints.clone(),
            former_member: operation.former_member(spec.role, name.as_deref()),
            kubernetes,
            config: config.cloned(),
            apply_mode: spec.apply_mode,
            may_install: operation.may_install(),
            initial_data: operation.initial_data(spec),
            updates_manifests: operation.updates_manifests(spec),
            snapshot_folder: spec.snapshot_folder.clone(),
            reboots_after_reset: spec.reboots_after_reset,
        };
        let wanted = Wanted {
            goal: if is_leaving { Goal::Absent } else { Goal::Present },
            role: spec.role,
            name,
            kubernetes: (config.and_then(MachineConfig::kubernetes_version))
                .and_then(Version::of)
                .filter(|_| !spec.apply_mode.may_stage()),
            installs_before_bootstrap: true,
        };
        Ok(Job {
            distribution: Arc::new(TalosDistribution::new(target)),
            wanted,
            address: spec.address.to_string(),
            control_planes: spec.control_planes.iter().map(TalosAddress::to_string).collect(),
            max_unavailable: spec.max_unavailable,
            is_resumed: operation.updated().is_some_and(|prior| prior.state.is(Unfinished)),
            drain_limit: spec.drain_timeout,
            deadline,
            plan_token: None,
        })
    }
}

impl<'a> Operation<'a> {
    fn updated(self) -> Option<&'a PriorTalosNode> {
        if let Self::Update(prior) = self { Some(prior) } else { None }
    }

    fn state(self) -> Option<&'a TalosNodeState> {
        match self {
            Self::Create => None,
            Self::Update(prior) => Some(&prior.state),
            Self::Remove(state) => Some(state),
        }
    }

    fn node_name(self, config: Option<&MachineConfig>) -> Option<String> {
        let known = self.state().and_then(|state| state.node_name.clone());
        known.or_else(|| config?.hostname().map(short_name))
    }

    pub fn former_member(self, role: NodeRole, name: Option<&str>) -> Option<FormerMember> {
        let state = self.state().filter(|_| role == NodeRole::ControlPlane)?;
        let by_name = || Some(FormerMember::Named(name?.into()));
        state.etcd_member.map(FormerMember::Id).or_else(by_name)
    }

    pub fn may_install(self) -> bool {
        self.updated().is_none_or(|it| it.state.is(Maintenance) || it.state.machine_uuid.is_none())
    }

    pub fn initial_data(self, spec: &TalosNodeSpec) -> InitialData {
        let has_existed = self.updated().is_some_and(|prior| prior.has_joined);
        match &spec.restore_snapshot {
            Some(path) => InitialData::Snapshot(path.clone()),
            None if !has_existed || spec.may_rebuild => InitialData::Empty,
            None => InitialData::Refused(
                "No control plane holds the cluster's data. Set `restore_snapshot` on the control \
                 planes or, to start again with an empty cluster, `allow_cluster_rebuild = true`."
                    .into(),
            ),
        }
    }

    pub fn updates_manifests(self, spec: &TalosNodeSpec) -> bool {
        let before = self.updated().and_then(PriorTalosNode::spec);
        spec.updates_manifests && before.is_some_and(|before| spec.upgrades(before))
    }
}
