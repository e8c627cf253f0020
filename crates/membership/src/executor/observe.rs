//! Gathers what the planner is told.

use tokio::time::Instant;

use super::{Job, PATIENCE, Run};
use crate::{Failure, Goal, Machine, NodeObject, Observed, Presence, Survey};

impl Run<'_> {
    pub(super) async fn observe(&mut self) -> Result<Observed, Failure> {
        let Job { distribution, wanted, control_planes, plan_token, .. } = &self.job;
        let mut survey = distribution.observe(&[]).await?;
        let mut outgoing = self.cluster.known_control_planes();
        outgoing.retain(|it| !control_planes.contains(it));
        if !survey.has_cluster() && !outgoing.is_empty() {
            // They may be the only ones that have the data.
            survey = distribution.observe(&outgoing).await?;
        }
        // One lost reply must not get a live machine removed as if it were dead.
        let is_silent = matches!(survey.target.presence, Presence::Silent(_));
        let is_news = !std::mem::replace(&mut self.was_silent, is_silent);
        if is_silent && is_news && wanted.goal == Goal::Absent && !self.progress.wiped {
            return Err(Failure::Passing(survey.target.describe()));
        }
        self.name = survey.target.name.clone().or(self.name.take());
        let (all_are_leaving, has_snapshot) = {
            let shared = self.cluster.shared();
            (control_planes.iter().all(|it| shared.leaving.contains(it)), shared.has_snapshot)
        };
        let everything_goes = all_are_leaving
            || plan_token.as_ref().is_some_and(|token| self.cluster.planned_to_go(token));
        let answer = self.read_node(&survey, everything_goes).await?;
        Ok(Observed {
            kubernetes_answers: answer.is_some(),
            node: answer.flatten(),
            survey,
            outlook: self.cluster.outlook(),
            founder: self.cluster.founder(),
            everything_goes,
            another_stays: self.cluster.any_control_plane_stays(),
            has_snapshot,
        })
    }

    /// What Kubernetes says of the Node, if it answers.
    ///
    /// A Node that cannot be read is not drained, uncordoned or deleted, so an API server that
    /// should answer is waited for. Not for long: the change may be what mends it.
    async fn read_node(
        &mut self,
        survey: &Survey,
        everything_goes: bool,
    ) -> Result<Option<Option<NodeObject>>, Failure> {
        let is_silent = |machine: &Machine| matches!(machine.presence, Presence::Silent(_));
        let servers = || survey.control_planes.iter();
        // The cluster's endpoint may be in reach where its control planes are not.
        let may_answer = survey.has_cluster() || (!everything_goes && servers().any(is_silent));
        let Some(name) = self.name.as_ref().filter(|_| may_answer) else { return Ok(None) };
        let has_run = survey.target.is_healthy() && !self.progress.installed;
        let should_answer = !everything_goes
            && (servers().any(Machine::is_healthy) || (has_run && servers().all(is_silent)));
        let found = match self.job.distribution.kubernetes().find_node(name).await {
            Err(why) if should_answer => {
                let since = self.unanswered_since.get_or_insert_with(Instant::now);
                return if since.elapsed() < PATIENCE { Err(why) } else { Ok(None) };
            }
            found => found,
        };
        self.unanswered_since = None;
        let Ok((node, _)) = found else { return Ok(None) };
        let Some(node) = node else { return Ok(Some(None)) };
        let mut seen = NodeObject::of(&node, &self.job.address);
        // Only of a machine that cannot speak for itself does it matter whose Node this is.
        if seen.is_ready && !seen.is_at_target && !survey.target.is_installed() {
            let mut addresses = self.job.distribution.addresses().await.into_iter();
            seen.is_at_target =
                addresses.any(|ip| NodeObject::of(&node, &ip.to_string()).is_at_target);
        }
        Ok(Some(Some(seen)))
    }
}
