//! Reading a node into its state, which is how a drift shows.

use slipway_api::{Error, Kind, Result};
use slipway_kubernetes::NodeSummary;
use slipway_membership::{MachineStatus, NodeRole, Presence};

use super::TalosNodeStatus::{Joined, Maintenance, NotJoined, Unfinished};
use super::{TalosNode, TalosNodeState};
use crate::TalosRoute;
use crate::probe::Probe;
use crate::registration::has_lost_its_node;
use crate::serving::Serving;

impl TalosNode<'_> {
    /// Makes one short try, and changes nothing unless it succeeds. Returns why the node is not
    /// healthy, if it is not. `route` is from [`access`](Self::access).
    pub async fn refresh(
        &self,
        route: &TalosRoute,
        state: &mut TalosNodeState,
    ) -> Result<Option<String>> {
        let was_cut_short = state.is(Unfinished);
        let probe = self.observe(route, state).await?;
        state.keeps_marks |= was_cut_short;
        let stray_marks = self.check_marks(&probe, state).await;
        if state.is(Joined) && self.is_sync_overdue(&probe, route).await {
            state.status = Some(Unfinished);
        }
        Ok(self.problem(&probe, state).await.or(stray_marks))
    }

    pub(super) async fn observe(
        &self,
        route: &TalosRoute,
        state: &mut TalosNodeState,
    ) -> Result<Probe> {
        let (role, may_stage) = (self.spec.role, self.spec.apply_mode.may_stage());
        let mut probe = Probe::of(route, role).await;
        // Talos is `ready` with settings that it rejects, and between two exits of an API server.
        if !state.is(Joined) && probe.machine.is_healthy() {
            let problem = match role {
                NodeRole::ControlPlane => Serving::problem_of(&probe).await,
                NodeRole::Worker => probe.rejection().await,
            };
            probe.machine.presence = Presence::Installed { problem };
        }
        let machine = &probe.machine;
        let status = match &machine.presence {
            Presence::Blank => {
                (state.status, state.config_digest) = (Some(Maintenance), None);
                return Ok(probe);
            }
            Presence::Waiting => NotJoined,
            Presence::Installed { .. } if probe.is_cordoned_by_us() => Unfinished,
            // It may be the join or change that was cut short that keeps it from being healthy.
            Presence::Installed { problem: Some(_) } if !state.is(Joined) => Unfinished,
            Presence::Installed { problem: Some(_) } if self.lacks_node(machine).await => {
                Unfinished
            }
            Presence::Installed { .. } => Joined,
            _ => return Err(Error::new(Kind::Unavailable, machine.describe())),
        };
        let connection = probe.connection.as_ref();
        let connection =
            connection.ok_or_else(|| Error::new(Kind::Unavailable, machine.describe()))?;
        let (uuid, release, schematic, config) = tokio::try_join!(
            state.check_machine(connection),
            connection.version(),
            connection.schematic(),
            connection.config(may_stage),
        )?;
        if machine.is_healthy() {
            let live = if may_stage { &connection.config(false).await? } else { &config };
            state.kubernetes_version = live.kubernetes_version().map(String::from);
        }
        let has_former_node = self.has_former_node(state, machine.name.as_ref()).await;
        state.status = Some(if has_former_node && status == Joined { Unfinished } else { status });
        state.config_digest = Some(config.digest());
        state.node_name =
            machine.name.clone().filter(|_| !has_former_node).or(state.node_name.take());
        state.machine_uuid = uuid;
        (state.talos_version, state.schematic) = (Some(release), schematic);
        state.etcd_member = probe.etcd_member_id().or(state.etcd_member);
        state.was_ready |= probe.is_node_ready() == Some(true);
        Ok(probe)
    }

    async fn lacks_node(&self, machine: &MachineStatus) -> bool {
        let Ok(kubernetes) = self.kubernetes(None) else { return false };
        has_lost_its_node(machine, &kubernetes).await
    }

    /// Whether a rename that was cut short has left the old Node behind. The state keeps the old
    /// name until that is gone.
    async fn has_former_node(&self, state: &TalosNodeState, name: Option<&String>) -> bool {
        let renamed = state.node_name.as_ref().zip(name).filter(|(old, new)| old != new);
        let Some(((old, _), kubernetes)) = renamed.zip(self.kubernetes(None).ok()) else {
            return false;
        };
        let found = kubernetes.find_node(old).await.ok().and_then(|(node, _)| node);
        found.is_some_and(|node| NodeSummary::of(&node).may_be_at(&self.spec.address.to_string()))
    }

    /// A Node that has only ever lacked a CNI has no problem.
    async fn problem(&self, probe: &Probe, state: &TalosNodeState) -> Option<String> {
        let Presence::Installed { problem } = &probe.machine.presence else { return None };
        if problem.is_some() || probe.is_node_ready() != Some(false) {
            return problem.clone();
        }
        let reason = self.why_not_ready(state).await;
        let lacks_only_cni = reason.as_ref().is_none_or(|it| it.to_lowercase().contains("cni"));
        (state.was_ready || !lacks_only_cni).then(|| match reason {
            Some(reason) => format!("its Node is not Ready: {reason}"),
            None => "its Node is not Ready".into(),
        })
    }

    async fn why_not_ready(&self, state: &TalosNodeState) -> Option<String> {
        let kubernetes = self.kubernetes(None).ok()?;
        let node = kubernetes.find_node(state.node_name.as_ref()?).await.ok()?.0?;
        let mut conditions = node.status?.conditions?.into_iter();
        conditions.find(|it| it.type_ == "Ready" && it.status != "True")?.message
    }
}
