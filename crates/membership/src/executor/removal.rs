//! What a removal's plan allows now, and the steps that guard its data.

use std::collections::BTreeSet;

use slipway_api::{Error, Result};

use super::run::{PATIENCE, Run};
use crate::holders::names_of;
use crate::removal::{Cause, FORCE};
use crate::rollout::{stopped_at, stopping_point};
use crate::{Goal, Joined, NodeApi, NodeRole, Observed, Presence, Survey};

impl Run<'_> {
    /// Whether this apply is known to remove every control plane that holds the data.
    pub fn everything_goes(&self, survey: &Survey) -> bool {
        let teardown = &self.coordinator.rollout.state().teardown;
        let is_included = match self.job.wanted.role {
            NodeRole::ControlPlane => self.is_allowed_to_end(survey),
            NodeRole::Worker if teardown.has_wiped_data || survey.has_cluster() => true,
            // The cluster is down, and may be about to come back with its workers' volumes.
            NodeRole::Worker => {
                let mut emptied = survey.control_planes.iter().filter(|it| it.holds_no_data());
                self.job.removal.cause == Cause::Destroy
                    && !teardown.keeps_any()
                    && emptied.all(|it| teardown.is_leaving(&it.address))
            }
        };
        self.job.wanted.goal == Goal::Absent && is_included && teardown.takes_all(&survey.holders())
    }

    /// Whether a control plane may go though it is the last holder, or etcd has no quorum.
    pub fn may_end_cluster(&self, survey: &Survey) -> bool {
        let (plan, holders) = (&self.job.removal, survey.holders());
        let planned = names_of(&plan.holders);
        let is_last = survey.target.is_installed() && survey.has_no_other_holder();
        let is_as_planned = plan.lacked_quorum && holders.iter().all(|it| it.is_in(&planned));
        let has_no_quorum = !survey.has_quorum();
        self.is_allowed_to_end(survey)
            && ((is_as_planned && has_no_quorum) || (is_last && plan.cause == Cause::Rebuild))
    }

    fn is_allowed_to_end(&self, survey: &Survey) -> bool {
        match self.job.removal.cause {
            Cause::Destroy | Cause::Rebuild => true,
            Cause::Restore => !survey.has_cluster(),
            Cause::Replacement => false,
        }
    }

    /// The names of the members that were down at the plan, and that it does not keep. With more
    /// than one slot, their own removals come to them.
    pub fn given_up(&self) -> BTreeSet<String> {
        let plan = &self.job.removal;
        let is_alone = plan.cause == Cause::Destroy && self.coordinator.parallelism == 1;
        if is_alone { names_of(&plan.down) } else { BTreeSet::new() }
    }

    /// One round, so that the next look can find that the whole cluster goes.
    pub async fn drain_for_removal(&mut self, kubernetes: &dyn NodeApi, name: &str) -> Result<()> {
        let (rollout, is_forced) = (&self.coordinator.rollout, self.job.wanted.is_forced);
        let stopped = rollout.state().removal_stopped_at.clone();
        if let Some(node) = stopped.filter(|_| !self.progress.cordoned && !is_forced) {
            return Err(stopped_at(&node));
        }
        self.progress.cordoned = true;
        let is_late = self.trying_since.elapsed() >= self.job.drain_limit;
        let round = kubernetes.evict_pods(name, &mut self.drain);
        match self.work.deadline.race("an eviction", round).await? {
            Ok(()) => {}
            Err(left) if is_forced && is_late => {
                self.work.warn(format!(
                    "The removal was forced, so the node was removed with pods still on it: \
                     {left}"
                ));
            }
            Err(left) if is_forced => return Err(left),
            Err(left) if is_late => {
                rollout.state().removal_stopped_at =
                    Some(stopping_point(Some(name), &self.job.address));
                let why = format!(
                    "The drain of Node {name} did not finish within `drain_timeout`, so the node \
                     was not removed: {left}\n\nFix what blocks the drain, or raise \
                     `drain_timeout`, and apply again. {FORCE} See docs/runbooks/stuck-drain.md \
                     in Slipway's manual."
                );
                return Err(Error::refused(why));
            }
            Err(left) => return Err(left.clone().with_message(format!("{left}\n\n{FORCE}"))),
        }
        self.progress.drained = true;
        Ok(())
    }

    pub async fn save_data(&mut self, observed: &Observed) -> Result<()> {
        let Some(folder) = &self.job.snapshot_folder else {
            self.progress.tried_to_save = true;
            return Ok(());
        };
        let is_expendable = self.job.removal.cause == Cause::Destroy
            || (self.job.wanted.joined == Joined::No && !observed.survey.target.is_healthy());
        match self.job.distribution.snapshot(folder, &self.work).await {
            Ok(path) => {
                self.coordinator.rollout.state().teardown.is_saved = true;
                self.last_snapshot = Some(path);
            }
            Err(failure) if self.work.deadline.is_cancelled() => return Err(failure),
            Err(failure) if failure.is_transient() && self.trying_since.elapsed() < PATIENCE => {
                return Err(failure);
            }
            Err(failure) if is_expendable => {
                self.work.warn(format!(
                    "No snapshot of the cluster's data could be saved before the node was wiped: \
                     {failure}"
                ));
            }
            Err(failure) => {
                return Err(Error::refused(format!(
                    "This control plane holds the cluster's data, and no snapshot could be \
                     saved, so it was not wiped: {failure}\n\nFix that and apply again. To \
                     replace the node without a snapshot, and lose its data, set \
                     `snapshot_directory = \"\"`."
                )));
            }
        }
        self.progress.tried_to_save = true;
        Ok(())
    }

    pub fn warn_of_leftovers(&self, observed: &Observed) {
        let (survey, target) = (&observed.survey, &observed.survey.target);
        let is_out_of_reach = matches!(target.presence, Presence::Silent(_) | Presence::Foreign(_));
        // A pool deletes the machine.
        let is_left_behind =
            self.job.wanted.goal == Goal::Absent && self.coordinator.pool.is_none();
        if is_left_behind && is_out_of_reach && !self.progress.wiped {
            self.work.warn(format!(
                "The machine was not wiped, because {}. If it is this node's machine and still \
                 exists, wipe or delete it by hand.",
                target.describe()
            ));
            let is_control_plane = self.job.wanted.role == NodeRole::ControlPlane;
            if is_control_plane && !survey.has_cluster() && !observed.is_saved {
                self.work.warn(
                    "No snapshot could be saved, because no control plane that holds the \
                     cluster's data responds.",
                );
            }
        }
        if self.unanswered_since.is_some() && !self.progress.installed {
            self.work.warn(
                "Kubernetes did not answer, so Slipway could not update or delete this node's \
                 Node object. Check it with `kubectl get nodes` once the API is back.",
            );
        }
    }
}
