//! The loop of one job: observe, decide, and then wait, lock or take a step.

use std::time::Duration;

use slipway_api::{Error, Result};
use tokio::time::Instant;

use super::run::{PATIENCE, Run};
use crate::{Decision, Goal, NodeRole, Observed, Presence, Survey, Wanted, next};

/// When one API server restarts, another node's scheduler may lose its lease and restart too.
const PATIENCE_AFTER_A_CHANGE: Duration = Duration::from_secs(120);
/// After this, the control plane that is waited for may be queued behind the workers.
const PATIENCE_WITH_OTHERS: Duration = Duration::from_secs(120);
/// A look asks every control plane a dozen things, and each waiting node takes its own.
const BETWEEN_LOOKS: Duration = Duration::from_millis(500);

/// Why a worker's job is left to a control plane, and how many of those had ended by then.
pub struct Deferral {
    pub reason: String,
    pub control_planes_ended: usize,
}

impl Run<'_> {
    pub async fn converge(&mut self, grace: Duration) -> Result<Option<Deferral>> {
        let what = match self.job.wanted.goal {
            Goal::Present => format!("{} to be a healthy node", self.job.address),
            Goal::Absent => format!("{} to leave the cluster", self.job.address),
        };
        // It is out of service already, and may have failed on what the others are about to get.
        if self.job.is_resumed && self.job.wanted.role == NodeRole::Worker && self.lock.is_none() {
            self.await_lock().await?;
        }
        let mut wait = self.work.deadline.waiting_for(&what);
        // Since when nothing but another node could have helped, and none was at work.
        let mut idle_since = None;
        self.set_working(true);
        loop {
            let control_planes_ended = self.coordinator.rollout.state().control_planes_ended;
            let observed = match wait.race(self.observe()).await? {
                Err(why) if why.is_transient() => {
                    wait.pause(why).await?;
                    continue;
                }
                observed => observed?,
            };
            let wanted = Wanted { name: self.name.clone(), ..self.job.wanted.clone() };
            let decision = next(&observed, &wanted, &self.progress);
            let depends_on_others =
                matches!(decision, Decision::Refuse(_) | Decision::AfterControlPlanes(_));
            self.set_working(!depends_on_others);
            if depends_on_others {
                self.coordinator.rollout.check_not_halted().or_else(|halted| {
                    if wanted.goal == Goal::Present { Err(halted) } else { Ok(()) }
                })?;
                if !self.progress.applied && !self.progress.installed {
                    self.lock = None;
                }
            }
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
            let is_idle_for = |limit| idle_since.is_some_and(|since| since.elapsed() >= limit);
            let seen = match decision {
                Decision::Done => {
                    self.warn_of_leftovers(&observed);
                    return Ok(None);
                }
                Decision::Refuse(reason) if is_idle_for(patience) => {
                    return Err(Error::refused(reason));
                }
                Decision::AfterControlPlanes(reason) if is_idle_for(grace) => {
                    return Ok(Some(Deferral { reason, control_planes_ended }));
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
                    reason.with_cause(&self.job.address, cause)
                }
                Decision::TakeLocked(_) if self.lock.is_none() => {
                    self.await_lock().await?;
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
                    self.coordinator.halt(&self.job.address);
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

    async fn await_lock(&mut self) -> Result<()> {
        self.set_working(false);
        let mut wait =
            self.work.deadline.waiting_for(format!("the lock to change {}", self.job.address));
        loop {
            self.lock = self
                .coordinator
                .locks
                .try_acquire(self.job.wanted.role, self.job.max_unavailable)?;
            if self.lock.is_some() {
                self.set_working(true);
                self.work.deadline = self.work.deadline.renewed();
                return Ok(());
            }
            // The deadline of the node that has the lock bounds this wait.
            if self.coordinator.rollout.state().working > 0 {
                wait.extend_to(&self.work.deadline.renewed());
            }
            wait.pause("another node is being changed").await?;
        }
    }

    fn warn_of_leftovers(&self, observed: &Observed) {
        let target = &observed.survey.target;
        let is_out_of_reach = matches!(target.presence, Presence::Silent(_) | Presence::Foreign(_));
        if self.job.wanted.goal == Goal::Absent && is_out_of_reach && !self.progress.wiped {
            self.work.warn(format!("It was not wiped: {}.", target.describe()));
        }
        if self.unanswered_since.is_some() && !self.progress.installed {
            self.work.warn("Kubernetes did not answer, so its Node was left as it is.");
        }
    }
}
