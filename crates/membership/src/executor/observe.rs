//! Gathers what the planner is told.

use slipway_api::{Error, Kind, Result};
use tokio::time::Instant;

use super::run::{PATIENCE, Run};
use crate::{
    Coordinator, Goal, Job, MachineStatus, NodeObject, Observed, PendingChanges, Presence, Survey,
};

impl Run<'_> {
    pub async fn observe(&mut self) -> Result<Observed> {
        let Job { distribution, wanted, control_planes, plan_token, .. } = &self.job;
        let Coordinator { forecast, bootstrap, rollout, .. } = self.coordinator;
        let mut survey = distribution.observe(&[]).await?;
        let mut outgoing = forecast.known_control_planes();
        outgoing.retain(|it| !control_planes.contains(it));
        if !survey.has_cluster() && !outgoing.is_empty() {
            // They may be the only ones that have the data.
            survey = distribution.observe(&outgoing).await?;
        }
        // One lost reply must not get a live machine removed as if it were dead.
        let is_silent = matches!(survey.target.presence, Presence::Silent(_));
        let is_news = !std::mem::replace(&mut self.was_silent, is_silent);
        if is_silent && is_news && wanted.goal == Goal::Absent && !self.progress.wiped {
            return Err(Error::new(Kind::Unavailable, survey.target.describe()));
        }
        self.name = survey.target.name.clone().or(self.name.take());
        let (all_are_leaving, has_snapshot) = {
            let rollout = rollout.state();
            (control_planes.iter().all(|it| rollout.leaving.contains(it)), rollout.has_snapshot)
        };
        let everything_goes = all_are_leaving
            || plan_token.as_ref().is_some_and(|token| forecast.planned_to_go(token));
        let answer = self.read_node(&survey, everything_goes).await?;
        let (is_changing, leaving) = {
            let rollout = rollout.state();
            (rollout.control_planes_running > 0, rollout.leaving.clone())
        };
        Ok(Observed {
            kubernetes_answers: answer.is_some(),
            node: answer.flatten(),
            survey,
            pending_changes: if is_changing {
                PendingChanges::ControlPlanes
            } else {
                forecast.pending_changes()
            },
            bootstrap_node: bootstrap.node(),
            everything_goes,
            another_stays: forecast.has_control_plane_besides(&leaving),
            has_snapshot,
        })
    }

    /// What Kubernetes says of the Node, if it answers.
    ///
    /// A Node that cannot be read is not drained, uncordoned or deleted, so an API server that
    /// should answer is waited for. Not for long: the change may be what repairs it.
    async fn read_node(
        &mut self,
        survey: &Survey,
        everything_goes: bool,
    ) -> Result<Option<Option<NodeObject>>> {
        let is_silent = |machine: &MachineStatus| matches!(machine.presence, Presence::Silent(_));
        let servers = || survey.control_planes.iter();
        // The cluster's endpoint may be in reach where its control planes are not.
        let may_answer = survey.has_cluster() || (!everything_goes && servers().any(is_silent));
        let Some(name) = self.name.as_ref().filter(|_| may_answer) else { return Ok(None) };
        let has_run = survey.target.is_healthy() && !self.progress.installed;
        let should_answer = !everything_goes
            && (servers().any(MachineStatus::is_healthy) || (has_run && servers().all(is_silent)));
        let found = match self.job.distribution.kubernetes().node(name).await {
            Err(why) if should_answer => {
                let since = self.unanswered_since.get_or_insert_with(Instant::now);
                return if since.elapsed() < PATIENCE { Err(why) } else { Ok(None) };
            }
            found => found,
        };
        self.unanswered_since = None;
        let Ok(node) = found else { return Ok(None) };
        let Some(node) = node else { return Ok(Some(None)) };
        let mut seen = NodeObject {
            is_ready: node.is_ready,
            is_at_target: node.addresses.contains(&self.job.address),
            is_cordoned_by_us: node.is_cordoned_by_us,
            kubelet: node.kubelet,
        };
        // Only of a machine that cannot speak for itself does it matter whose Node this is.
        if seen.is_ready && !seen.is_at_target && !survey.target.is_installed() {
            let mut addresses = self.job.distribution.addresses().await.into_iter();
            seen.is_at_target = addresses.any(|ip| node.addresses.contains(&ip.to_string()));
        }
        Ok(Some(Some(seen)))
    }
}
