//! Gathers what the planner is told.

use std::time::Duration;

use slipway_api::{Error, Kind, Result};
use tokio::time::Instant;

use super::run::{PATIENCE, Run};
use crate::removal::Cause;
use crate::{Goal, Joined, MachineStatus, NodeObject, NodeRole, Observed, Presence, Survey};

/// Long enough for an install and a reboot. A config may also put a machine out of reach for good.
const SEARCH_PATIENCE: Duration = Duration::from_secs(180);
const UNNAMED: &str = "slipway-unnamed-node";

impl Run<'_> {
    pub async fn observe(&mut self) -> Result<Observed> {
        let survey = self.coordinator.look(&*self.job.distribution).await?;
        let goal = self.job.wanted.goal;
        // One lost reply must not get a live machine removed as if it were dead.
        let is_silent = matches!(survey.target.presence, Presence::Silent(_));
        let is_news = !std::mem::replace(&mut self.was_silent, is_silent);
        if is_silent && is_news && goal == Goal::Absent && !self.progress.wiped {
            return Err(Error::new(Kind::Unavailable, survey.target.describe()));
        }
        self.name = survey.target.name.clone().or(self.name.take());
        let is_up =
            matches!(survey.target.presence, Presence::Waiting | Presence::Installed { .. });
        self.up_since = is_up.then(|| self.up_since.unwrap_or_else(Instant::now));
        let everything_goes = self.everything_goes(&survey);
        let answer = match everything_goes || self.progress.ends_cluster {
            true => None,
            false => self.read_node(&survey).await?,
        };
        let is_guarded = goal == Goal::Absent && !self.job.wanted.is_forced && !self.progress.wiped;
        let (mut local_volumes, mut has_former_node) = (Vec::new(), false);
        if let (Some(api), Some(name), Some(_)) =
            (self.job.distribution.kubernetes(), &self.name, &answer)
        {
            if is_guarded {
                local_volumes = api.local_volumes(name).await?;
            }
            if let Some(former) = self.job.former_name.as_ref().filter(|it| *it != name) {
                has_former_node =
                    api.node(former).await?.is_some_and(|it| it.may_be_at(&self.job.address));
            }
        }
        let may_bootstrap = self.job.wanted.role == NodeRole::ControlPlane
            && self.lock.is_some()
            && goal != Goal::Absent
            && survey.is_emptied();
        let bootstrapping = match may_bootstrap {
            true => self.job.distribution.bootstrapping(&survey).await?,
            false => None,
        };
        let (has_existed, is_new) = {
            let roster = self.coordinator.roster.state();
            (roster.has_existed || self.job.wanted.joined == Joined::Yes, roster.is_new)
        };
        let rollout = self.coordinator.rollout.state();
        let may_come = self.coordinator.parallelism > 1
            && self.coordinator.pool.is_none()
            && rollout.workers.expects_control_planes();
        Ok(Observed {
            kubernetes_answers: answer.is_some(),
            node: answer.flatten(),
            has_former_node,
            local_volumes,
            control_planes_go_first: rollout.control_planes_running > 0 || may_come,
            bootstrap_node: bootstrapping.or(rollout.bootstrap_node.clone()),
            has_existed,
            has_looked_around: self.up_since.is_some_and(|since| since.elapsed() >= PATIENCE),
            may_find_cluster: !is_new && self.trying_since.elapsed() < SEARCH_PATIENCE,
            has_restored: rollout.has_restored,
            has_snapshot: rollout.has_snapshot,
            is_saved: rollout.teardown.is_saved,
            everything_goes,
            may_end_cluster: self.may_end_cluster(&survey),
            is_only_destroyed: self.job.removal.cause == Cause::Destroy
                && !rollout.teardown.keeps_any(),
            given_up: self.given_up(),
            survey,
        })
    }

    /// What Kubernetes says of the Node, if it answers.
    ///
    /// A Node that cannot be read is not drained, uncordoned or deleted, so an API server that
    /// should answer is waited for. Not for long: the change may be what repairs it.
    async fn read_node(&mut self, survey: &Survey) -> Result<Option<Option<NodeObject>>> {
        let is_silent = |machine: &MachineStatus| matches!(machine.presence, Presence::Silent(_));
        let servers = || survey.control_planes.iter();
        // The cluster's endpoint may be in reach where its control planes are not.
        let is_installing = self.progress.installed || survey.target.holds_no_data();
        let may_answer = survey.has_cluster() || servers().any(is_silent) || is_installing;
        let api = self.job.distribution.kubernetes().filter(|_| may_answer);
        let Some(api) = api else { return Ok(None) };
        // A machine that has never had a name has no Node, and the API still shows the cluster.
        let name = self.name.as_deref().unwrap_or(UNNAMED);
        let has_run = survey.target.is_healthy() && !self.progress.installed;
        let should_answer = self.name.is_some()
            && (servers().any(MachineStatus::is_healthy) || (has_run && servers().all(is_silent)));
        let found = match api.node(name).await {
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
