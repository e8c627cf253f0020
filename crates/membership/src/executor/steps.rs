//! Takes one step, and backs out of those taken when the job fails.

use slipway_api::{Error, Kind, Result};
use slipway_wait::{Deadline, GaveUp};

use super::run::Run;
use crate::{Goal, NodeApi, NodeRole, Observed, Presence, Progress, Step};

/// A step that keeps succeeding and keeps being called for is not working.
const MOST_REPEATS: usize = 4;

impl Run<'_> {
    pub async fn take(&mut self, step: &Step, observed: &Observed) -> Result<()> {
        let is_rollout = self.job.wanted.goal == Goal::Present && !self.progress.applied;
        if is_rollout && matches!(step, Step::Snapshot | Step::Drain | Step::HandOver | Step::Apply)
        {
            self.coordinator.rollout.check_not_halted()?;
            self.progress.was_ready |= observed.node.as_ref().is_some_and(|node| node.is_ready);
        }
        let label = describe(step);
        let repeats = self.taken.iter().filter(|earlier| *earlier == step).count();
        if repeats >= MOST_REPEATS {
            return Err(Error::refused(format!("{repeats} rounds of {label} had no effect.")));
        }
        if self.announced.replace(step.clone()).as_ref() != Some(step) {
            tracing::info!("{}: {label}", self.job.address);
        }

        let (machine, survey, work) = (&self.job.distribution, &observed.survey, &self.work);
        let (kubernetes, name) = (machine.kubernetes(), self.name.as_deref().unwrap_or_default());
        let progress = &mut self.progress;
        match step {
            Step::Install => {
                let result = machine.install(survey, work).await;
                progress.installed = !result.as_ref().is_err_and(Error::is_transient);
                result?;
            }
            Step::Bootstrap { on } => {
                self.coordinator.rollout.check_not_halted()?;
                self.coordinator.bootstrap.record(on)?;
                progress.installed |= survey.target.presence == Presence::Blank;
                machine.bootstrap(on, work).await.inspect_err(|failure| {
                    progress.installed &=
                        !failure.is_transient() || survey.target.presence != Presence::Blank;
                    let gave_up = matches!(failure.kind, Kind::TimedOut | Kind::Cancelled);
                    if !failure.is_transient() && !gave_up {
                        self.coordinator.halt(on);
                    }
                })?;
            }
            Step::RemoveMember(member) => {
                progress.left_etcd = self.job.wanted.goal == Goal::Absent;
                machine.remove_member(member, survey, work).await?;
            }
            Step::DeleteNode => kubernetes.delete_node(name).await?,
            Step::Snapshot => {
                machine.snapshot(work).await?;
                self.coordinator.rollout.state().has_snapshot = true;
            }
            Step::Drain => {
                progress.drained = true;
                let drained =
                    drain(kubernetes, name, &work.deadline.within(self.job.drain_limit)).await;
                match (drained, self.job.wanted.goal) {
                    (Err(late @ GaveUp::Expired { .. }), Goal::Absent) => {
                        work.warn(format!("It was removed with pods still on it: {late}"));
                    }
                    (drained, _) => drained?,
                }
            }
            Step::HandOver => {
                progress.handed_over = true;
                // An election does the same, a few seconds slower.
                if let Err(failure) = machine.hand_over(work).await {
                    tracing::warn!("{}: cannot hand over leadership: {failure}", self.job.address);
                }
            }
            Step::Apply => {
                self.coordinator.rollout.state().has_changed_control_plane |=
                    self.job.wanted.role == NodeRole::ControlPlane;
                let result = machine.apply(survey, work).await;
                progress.applied |= !result.as_ref().is_err_and(Error::is_transient);
                result?;
            }
            Step::Uncordon => kubernetes.uncordon(name).await?,
            Step::Finish => {
                machine.finish(work).await?;
                progress.finished = true;
            }
            Step::Wipe => {
                machine.wipe(work).await?;
                progress.wiped = true;
            }
        }
        self.taken.push(step.clone());
        Ok(())
    }

    /// Stops the rollout, and leaves the node as usable as it can be.
    pub async fn back_out(&mut self) {
        let Progress { applied, drained, .. } = self.progress;
        if !applied && !drained {
            return;
        }
        self.coordinator.halt(&self.job.address);
        let machine = &self.job.distribution;
        if applied && !self.work.deadline.is_cancelled() {
            self.work.deadline = self.work.deadline.renewed();
            if let Err(failure) = machine.roll_back(&self.work).await {
                self.work.warn(format!("Its old settings could not be put back: {failure}"));
            }
        }
        if let (false, Some(name)) = (applied, &self.name)
            && let Err(failure) = machine.kubernetes().uncordon(name).await
        {
            self.work.warn(format!("Node {name} is still cordoned: {failure}"));
        }
    }
}

async fn drain(kubernetes: &dyn NodeApi, name: &str, deadline: &Deadline) -> Result<(), GaveUp> {
    let mut wait = deadline.waiting_for(format!("the pods of Node {name} to go"));
    while let Err(held_up) = wait.race(kubernetes.evict_pods(name)).await? {
        wait.pause(held_up).await?;
    }
    Ok(())
}

fn describe(step: &Step) -> String {
    match step {
        Step::Install => "installing".into(),
        Step::Bootstrap { on } => format!("bootstrapping the cluster on {on}"),
        Step::RemoveMember(it) => format!("removing etcd member {:016x} ({})", it.id, it.name),
        Step::DeleteNode => "deleting its Node".into(),
        Step::Snapshot => "saving an etcd snapshot".into(),
        Step::Drain => "draining".into(),
        Step::HandOver => "handing over etcd leadership".into(),
        Step::Apply => "applying the change".into(),
        Step::Uncordon => "uncordoning".into(),
        Step::Finish => "finishing".into(),
        Step::Wipe => "wiping".into(),
    }
}
