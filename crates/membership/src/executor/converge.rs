//! The loop of one job: observe, decide, and then wait, lock or take a step.

use std::time::Duration;

use slipway_api::{Error, Result};
use tokio::time::Instant;

use super::run::{PATIENCE, Run};
use crate::planner::lacks_only_a_third_member;
use crate::{Coordinator, Decision, Goal, NodeRole, Presence, Survey, Wanted, next};

/// When one API server restarts, another node's scheduler may lose its lease and restart too.
const PATIENCE_AFTER_A_CHANGE: Duration = Duration::from_secs(120);
/// After this, the control plane that is waited for may be queued behind the workers.
const PATIENCE_WITH_OTHERS: Duration = Duration::from_secs(120);
/// A look asks every control plane a dozen things, and each waiting node takes its own.
const BETWEEN_LOOKS: Duration = Duration::from_millis(500);

impl Run<'_> {
    /// Returns `false` if the job is not done, and would rather give its slot back.
    pub async fn converge(&mut self) -> Result<bool> {
        let what = match self.job.wanted.goal {
            Goal::Present | Goal::Configured => {
                format!("{} to be a healthy node", self.label())
            }
            Goal::Bootstrapped => format!("{} to start etcd", self.label()),
            Goal::Absent => format!("{} to leave the cluster", self.label()),
        };
        // It is out of service already, and may have failed on what the others are about to get.
        if self.job.is_resumed && self.job.wanted.role == NodeRole::Worker && self.lock.is_none() {
            self.await_lock(true).await?;
        }
        let mut wait = self.work.deadline.waiting_for(&what);
        // Since when nothing but another node could have helped, and none was at work.
        let mut idle_since = None;
        self.set_working(true);
        loop {
            let observed = match wait.race(self.observe()).await? {
                Err(why) if why.is_transient() => {
                    wait.pause(why).await?;
                    continue;
                }
                observed => observed?,
            };
            let wanted = &self.job.wanted;
            let name = wanted.name.clone().or(self.name.clone().filter(|_| !wanted.is_new));
            let wanted = Wanted { name, ..wanted.clone() };
            let decision = next(&observed, &wanted, &self.progress);
            let depends_on_others =
                matches!(decision, Decision::Refuse(_) | Decision::AfterControlPlanes(_));
            self.set_working(!depends_on_others);
            self.set_waiting(matches!(decision, Decision::AfterControlPlanes(_)));
            self.lock.take_if(|lock| lock.is_lost());
            if depends_on_others {
                self.coordinator.rollout.check_not_halted().or_else(|halted| {
                    if wanted.goal == Goal::Absent { Ok(()) } else { Err(halted) }
                })?;
                // One that has joined etcd may need a third member before it can be upgraded.
                let votes = observed.survey.own_member().is_some_and(|own| !own.is_learner);
                let is_joining = self.progress.installed && !votes;
                if !self.progress.applied && !is_joining && !self.progress.cordoned {
                    self.release_lock().await;
                }
            }
            self.warn_of_adoption(&decision, &observed.survey);
            self.record_awaiting_others(&decision, &observed.survey);
            let (is_helped, patience) = {
                let rollout = self.coordinator.rollout.state();
                let waits = rollout.awaiting_others.values();
                let stalled = waits.filter(|since| since.elapsed() >= PATIENCE_WITH_OTHERS).count();
                let is_helped = match decision {
                    Decision::AfterControlPlanes(_) => rollout.control_planes_running > stalled,
                    _ => rollout.working > 0,
                };
                let is_unsettled = rollout.has_changed_control_plane;
                (is_helped, if is_unsettled { PATIENCE_AFTER_A_CHANGE } else { PATIENCE })
            };
            // From the first such look, so that a long step or wait for the lock before it uses none up.
            idle_since = (!is_helped).then(|| idle_since.unwrap_or_else(Instant::now));
            let idle = idle_since.map(|since: Instant| since.elapsed()).unwrap_or_default();
            let seen = match decision {
                Decision::Done => {
                    self.warn_of_leftovers(&observed);
                    if let Some(undone) = self.job.distribution.left_undone(observed.has_cluster())
                    {
                        self.work.warn(undone);
                    }
                    return Ok(true);
                }
                // To fail would taint it, and its replacement would come from the same disk image.
                Decision::Refuse(reason)
                    if idle >= patience
                        && self.progress.installed
                        && wanted.installs_before_bootstrap
                        && lacks_only_a_third_member(&observed.survey, &reason) =>
                {
                    if observed.survey.target.is_healthy() {
                        self.work.warn(format!(
                            "The node has joined the cluster, but still runs the image that it \
                             booted from, so the next plan shows its upgrade. The upgrade cannot \
                             run yet: {reason}"
                        ));
                        return Ok(true);
                    }
                    observed.survey.target.describe()
                }
                Decision::Refuse(reason) if idle >= patience => {
                    let has_waited = std::mem::replace(&mut self.progress.has_waited, true);
                    if has_waited || observed.given_up.is_empty() {
                        return Err(Error::refused(reason));
                    }
                    reason
                }
                Decision::AfterControlPlanes(reason) if !is_helped => {
                    if self.should_defer(&reason, idle, &observed)? {
                        return Ok(false);
                    }
                    reason
                }
                Decision::Refuse(reason) if !is_helped => reason,
                Decision::AfterControlPlanes(reason) | Decision::Refuse(reason) => {
                    // The other nodes' deadlines bound this wait.
                    self.work.deadline = self.work.deadline.renewed();
                    wait.extend_to(&self.work.deadline);
                    reason
                }
                Decision::Wait(reason) => {
                    let cause = wait.race(self.diagnose(&observed.survey)).await??;
                    reason.with_cause(&self.label(), cause)
                }
                Decision::TakeLocked(_) if self.lock.is_none() => {
                    self.await_lock(observed.kubernetes_answers).await?;
                    wait = self.work.deadline.waiting_for(&what);
                    continue;
                }
                Decision::Take(step) | Decision::TakeLocked(step) => {
                    match self.take(&step, &observed).await {
                        Ok(()) => {
                            wait = self.work.deadline.waiting_for(&what);
                            continue;
                        }
                        Err(why) if why.is_transient() => why.message,
                        Err(failure) => return Err(failure),
                    }
                }
            };
            wait.pause(seen).await?;
            wait.race(tokio::time::sleep(BETWEEN_LOOKS)).await?;
        }
    }

    /// The machine's own account of why it is waited for. It fails if the wait is in vain.
    async fn diagnose(&self, survey: &Survey) -> Result<Option<String>> {
        match self.job.distribution.diagnose(survey, &self.work).await {
            Ok(cause) => Ok(cause),
            Err(failure) if failure.is_transient() => Ok(None),
            Err(failure) => {
                // An earlier apply may have broken it with the change that the others are to get.
                if !self.progress.installed {
                    self.coordinator.halt(self.name.as_deref(), &self.job.address);
                }
                Err(failure)
            }
        }
    }

    fn record_awaiting_others(&self, decision: &Decision, survey: &Survey) {
        let awaiting = &mut self.coordinator.rollout.state().awaiting_others;
        let is_installed = survey.target.presence == Presence::Waiting;
        if matches!(decision, Decision::Wait(_)) && is_installed && !survey.has_cluster() {
            awaiting.entry(self.job.address.clone()).or_insert_with(Instant::now);
        } else {
            awaiting.remove(&self.job.address);
        }
    }

    /// A create that was killed leaves a node and no state, so the next one goes on with it.
    fn warn_of_adoption(&self, decision: &Decision, survey: &Survey) {
        let is_found = self.job.wanted.is_new && self.taken.is_empty() && !self.progress.installed;
        if is_found && survey.target.is_installed() && !matches!(decision, Decision::Refuse(_)) {
            self.work.warn(
                "The machine was already a node of this cluster, and this resource has taken it \
                 over. That is expected after an interrupted apply. If another resource also \
                 manages this machine, remove that resource from the state with `state rm`, \
                 because destroying it would wipe the node.",
            );
        }
    }

    async fn await_lock(&mut self, uses_lease: bool) -> Result<()> {
        self.set_working(false);
        let Coordinator { locks, rollout, pool, .. } = self.coordinator;
        let mut wait =
            self.work.deadline.waiting_for(format!("the lock to change {}", self.label()));
        loop {
            let obstacle =
                match wait.race(locks.try_acquire(&self.job, pool.as_deref(), uses_lease)).await? {
                    Ok(lock) => {
                        self.lock = Some(lock);
                        self.set_working(true);
                        self.work.deadline = self.work.deadline.renewed();
                        return Ok(());
                    }
                    Err(obstacle) => obstacle,
                };
            // The deadline of the node that has the lock bounds this wait.
            if rollout.state().working > 0 {
                wait.extend_to(&self.work.deadline.renewed());
            }
            wait.pause(obstacle).await?;
        }
    }
}
