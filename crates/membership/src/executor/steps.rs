//! Takes one step, and backs out of those taken when the job fails.

use std::time::Duration;

use slipway_api::{Error, Kind, Result, Retry};
use tokio::time::Instant;

use super::run::Run;
use crate::removal::Cause;
use crate::{
    Goal, Joined, NodeApi, NodeChange, NodeRole, Observed, Presence, Progress, Restore, Step,
};

/// A step that keeps succeeding and keeps being called for is not working.
const MOST_REPEATS: usize = 4;
/// For an API server that starts with the node that is to be uncordoned.
const UNCORDON_PATIENCE: Duration = Duration::from_secs(60);

impl Run<'_> {
    pub async fn take(&mut self, step: &Step, observed: &Observed) -> Result<()> {
        let is_rollout = self.job.wanted.goal != Goal::Absent && !self.progress.applied;
        let disturbs = matches!(step, Step::Snapshot | Step::Drain | Step::HandOver | Step::Apply);
        if is_rollout && (disturbs || *step == Step::PullImages) {
            self.coordinator.rollout.check_not_halted()?;
            self.coordinator.rollout.state().workers.has_begun |= self.job.wanted.role
                == NodeRole::Worker
                && observed.survey.change > NodeChange::Live;
            self.progress.was_healthy |= observed.survey.target.is_healthy();
            self.progress.was_ready |= observed.node.as_ref().is_some_and(|node| node.is_ready);
        }
        let label = describe(step);
        let repeats = self.taken.iter().filter(|earlier| *earlier == step).count();
        if repeats >= MOST_REPEATS {
            return Err(Error::refused(format!(
                "Slipway ran the step \"{label}\" {repeats} times, and it had no effect. Check \
                 whether something else reverts it, then apply again."
            )));
        }
        if self.announced.replace(step.clone()).as_ref() != Some(step) {
            tracing::info!("{}: {label}", self.label());
            self.trying_since = Instant::now();
        }

        let (machine, name) =
            (self.job.distribution.clone(), self.name.clone().unwrap_or_default());
        let (survey, work, name) = (&observed.survey, &self.work, name.as_str());
        let silent = || Error::new(Kind::Unavailable, "the Kubernetes API does not answer");
        let kubernetes = machine.kubernetes().ok_or_else(silent);
        let (wanted, rollout) = (&self.job.wanted, &self.coordinator.rollout);
        let progress = &mut self.progress;
        match step {
            Step::Install => {
                let result = machine.install(survey, work).await;
                progress.installed = !result.as_ref().is_err_and(Error::is_transient);
                result?;
            }
            Step::Bootstrap { on } => {
                self.coordinator.rollout.check_not_halted()?;
                progress.is_restoring = wanted.restore != Restore::No;
                let is_external = survey.has_external_datastore();
                {
                    let mut rollout = rollout.state();
                    rollout.bootstrap_node = Some(on.clone());
                    rollout.has_restored = progress.is_restoring;
                    rollout.has_started_empty =
                        !progress.is_restoring && !wanted.may_rebuild && !is_external;
                }
                progress.installed |= survey.target.presence == Presence::Blank;
                machine.bootstrap(on, work).await.inspect_err(|failure| {
                    progress.installed &=
                        !failure.is_transient() || survey.target.presence != Presence::Blank;
                    let gave_up = matches!(failure.kind, Kind::TimedOut | Kind::Cancelled);
                    if !failure.is_transient() && !gave_up {
                        let node = survey.control_planes.iter().find(|it| it.address == *on);
                        self.coordinator.halt(node.and_then(|it| it.name.as_deref()), on);
                    }
                })?;
            }
            Step::RemoveMember(member) => {
                let is_own = survey.own_member() == Some(member);
                progress.left_etcd |= wanted.goal == Goal::Absent && is_own;
                if wanted.goal == Goal::Absent && !is_own {
                    work.warn(format!(
                        "etcd member {} was down, so Slipway removed it before this node, to \
                         keep etcd's quorum.",
                        member.name
                    ));
                }
                machine.remove_member(member, survey, work).await?;
            }
            Step::DeleteNode => kubernetes?.delete_node(name).await?,
            Step::DeleteFormerNode => {
                kubernetes?
                    .delete_node(self.job.former_name.as_deref().unwrap_or_default())
                    .await?;
            }
            Step::PullImages => machine.pull_images(survey, work).await.inspect_err(|failure| {
                if !failure.is_transient() {
                    self.coordinator.halt(self.name.as_deref(), &self.job.address);
                }
            })?,
            Step::Snapshot => {
                machine.snapshot_on_host(work).await?;
                if let Some(folder) = &self.job.snapshot_folder {
                    let path = machine.snapshot(folder, work).await?;
                    tracing::info!("saved an etcd snapshot as {}", path.display());
                }
                rollout.state().has_snapshot = true;
            }
            Step::Drain if wanted.goal == Goal::Absent => {
                self.drain_for_removal(kubernetes?, name).await?;
            }
            Step::Drain => self.drain(kubernetes?, name).await.map_err(explain_stuck_drain)?,
            Step::HandOver => {
                progress.handed_over = true;
                // An election does the same, a few seconds slower.
                if let Err(failure) = machine.hand_over(work).await {
                    tracing::warn!("{}: cannot hand over leadership: {failure}", self.label());
                }
            }
            Step::Apply => {
                self.coordinator.rollout.state().has_changed_control_plane |=
                    self.job.wanted.role == NodeRole::ControlPlane;
                let result = machine.apply(survey, work).await;
                progress.applied |= !result.as_ref().is_err_and(Error::is_transient);
                result?;
            }
            Step::MarkNode => machine.mark_node().await?,
            Step::Uncordon => kubernetes?.uncordon(name).await?,
            Step::Finish => {
                machine.finish(work).await?;
                progress.finished = true;
            }
            Step::FinishRestore => {
                machine.finish_restore(work).await?;
                progress.is_restoring = false;
            }
            Step::SaveData => self.save_data(observed).await?,
            Step::Wipe | Step::WipeData => {
                if *step == Step::WipeData {
                    let is_valued = survey.target.is_installed() && wanted.joined != Joined::No;
                    self.coordinator.roster.state().has_existed |=
                        is_valued && self.job.removal.cause != Cause::Rebuild;
                    rollout.state().teardown.has_wiped_data |= is_valued;
                    progress.ends_cluster = true;
                }
                machine.wipe(work).await?;
                progress.wiped = true;
                let is_external = survey.has_external_datastore();
                let is_last_server =
                    wanted.role == NodeRole::ControlPlane && survey.has_no_other_holder();
                rollout.state().teardown.has_ended |=
                    is_external && is_last_server && self.job.removal.cause == Cause::Destroy;
            }
        }
        self.taken.push(step.clone());
        Ok(())
    }

    /// Stops the rollout, and leaves the node as usable as it can be.
    pub async fn back_out(&mut self, failure: &Error) {
        let Progress { applied, cordoned, left_etcd, .. } = self.progress;
        if (!applied && !cordoned) || left_etcd {
            return;
        }
        if self.job.wanted.goal != Goal::Absent {
            self.coordinator.halt(self.name.as_deref(), &self.job.address);
        }
        let machine = &self.job.distribution;
        if applied && !self.work.deadline.is_cancelled() {
            self.work.deadline = self.work.deadline.renewed();
            if let Err(failure) = machine.roll_back(&self.work).await {
                self.work.warn(format!(
                    "The change failed, and the node's previous settings could not be restored: \
                     {failure}"
                ));
            }
        }
        let is_untouched = !applied || (cordoned && self.has_refused_change(failure).await);
        let (Some(name), Some(api)) = (&self.name, machine.kubernetes()) else { return };
        let deadline = &self.work.deadline;
        if is_untouched {
            let mut result = api.uncordon(name).await;
            if result.is_err() && applied && !deadline.is_cancelled() {
                let retry = Retry::new(&deadline.within(UNCORDON_PATIENCE), "Kubernetes");
                result = retry.race(|| api.uncordon(name)).await;
            }
            if let Err(failure) = result {
                self.work.warn(format!(
                    "Node {name} is still cordoned, because the uncordon failed: \
                     {failure}\n\nThe next apply uncordons it, or run `kubectl uncordon {name}`."
                ));
            }
        } else if cordoned
            && !deadline.is_cancelled()
            && api.node(name).await.is_ok_and(|it| it.is_some_and(|it| it.is_cordoned_by_us))
        {
            self.work.warn(format!(
                "Node {name} stays cordoned, because it did not become healthy after the change. \
                 Slipway uncordons it in the first apply that finds it healthy."
            ));
        }
    }

    /// Whether the machine runs on as it did. After a time-out it may be about to go down.
    async fn has_refused_change(&self, failure: &Error) -> bool {
        !matches!(failure.kind, Kind::TimedOut | Kind::Cancelled)
            && (self.job.distribution.observe(&[]).await)
                .is_ok_and(|it| it.target.is_installed() && it.change > NodeChange::Live)
    }

    async fn drain(&mut self, kubernetes: &dyn NodeApi, name: &str) -> Result<()> {
        self.progress.cordoned = true;
        let deadline = self.work.deadline.within(self.job.drain_limit);
        let mut wait = deadline.waiting_for(format!("the drain of Node {name} to finish"));
        while let Err(held_up) = wait.race(kubernetes.evict_pods(name, &mut self.drain)).await? {
            wait.pause(held_up).await?;
        }
        if let spared @ [_, ..] = self.drain.spared() {
            self.work.warn(format!(
                "These pods have no controller to recreate them, so they were not evicted: {}. \
                 The reboot stops them, and they may stay stopped. Check them afterwards.",
                spared.join(", ")
            ));
        }
        self.progress.drained = true;
        Ok(())
    }
}

fn explain_stuck_drain(failure: Error) -> Error {
    if failure.kind != Kind::TimedOut {
        return failure;
    }
    let message = format!(
        "{failure}\n\nFix what blocks the drain, or allow it more time, and apply again. See \
         docs/runbooks/stuck-drain.md in Slipway's manual."
    );
    failure.with_message(message)
}

fn describe(step: &Step) -> String {
    match step {
        Step::Install => "installing".into(),
        Step::Bootstrap { on } => format!("bootstrapping the cluster on {on}"),
        Step::RemoveMember(it) => format!("removing etcd member {:016x} ({})", it.id, it.name),
        Step::DeleteNode => "deleting its Node object".into(),
        Step::DeleteFormerNode => "deleting the Node of its former name".into(),
        Step::FinishRestore => "bringing the workers up to date".into(),
        Step::SaveData => "saving the cluster's data".into(),
        Step::PullImages => "pulling images".into(),
        Step::Snapshot => "saving an etcd snapshot".into(),
        Step::Drain => "draining".into(),
        Step::HandOver => "handing over etcd leadership".into(),
        Step::Apply => "applying the change".into(),
        Step::MarkNode => "setting its labels and taints".into(),
        Step::Uncordon => "uncordoning".into(),
        Step::Finish => "finishing".into(),
        Step::Wipe | Step::WipeData => "wiping".into(),
    }
}
