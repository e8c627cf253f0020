//! Takes the planner's steps for one node, and observes again after each.

mod observe;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use slipway_wait::{Deadline, GaveUp};
use tokio::time::Instant;

use crate::{
    Cluster, Decision, Distribution, Failure, Goal, Observed, Presence, Progress, Role, Step,
    Survey, Turn, Wanted, Work, next,
};

/// How long a refusal must hold, with no other node at work, before it is an error. etcd takes
/// some seconds to elect a leader and to report it.
const PATIENCE: Duration = Duration::from_secs(15);
/// When one API server restarts, another node's scheduler may lose its lease and restart too.
const PATIENCE_AFTER_A_CHANGE: Duration = Duration::from_secs(120);
/// After this, the control plane that is waited for may be queued behind the workers.
const PEER_PATIENCE: Duration = Duration::from_secs(120);
/// The CLI starts the resources that are ready within moments of each other.
const SCHEDULING_GRACE: Duration = Duration::from_secs(2);
/// A look asks every control plane a dozen things, and each waiting node takes its own.
const BETWEEN_LOOKS: Duration = Duration::from_millis(500);
/// A step that keeps succeeding and keeps being called for is not working.
const MOST_REPEATS: usize = 4;

/// One node to bring to its goal.
pub struct Job {
    pub distribution: Arc<dyn Distribution>,
    pub wanted: Wanted,
    pub address: String,
    pub control_planes: Vec<String>,
    pub max_unavailable: u32,
    /// An earlier apply changed the node, and never saw it healthy.
    pub is_resumed: bool,
    pub drain_limit: Duration,
    /// It starts again when the node's turn comes.
    pub deadline: Deadline,
    /// For a removal: the [`Cluster::plan_token`] of its plan.
    pub plan_token: Option<String>,
}

pub struct Outcome {
    pub result: Result<(), Failure>,
    pub warnings: Vec<String>,
    /// Whether a blank machine was installed, so that there is something to clean up.
    pub installed: bool,
    /// Whether the job was left to a control plane.
    pub deferred: bool,
    /// The Node's name, if it was learnt.
    pub name: Option<String>,
    /// Each worker that this control plane was left to finish, and that failed.
    pub failed_workers: Vec<(String, Failure)>,
}

impl Cluster {
    /// A worker never holds one of the CLI's slots for a control plane that has none yet. It
    /// returns with a warning, and the control plane that ends last does its job.
    pub async fn run(&self, job: Job) -> Outcome {
        let leads = job.wanted.role == Role::ControlPlane && job.wanted.goal == Goal::Present;
        if job.wanted.role == Role::ControlPlane {
            let mut shared = self.shared();
            shared.control_planes_running += usize::from(leads);
            match job.wanted.goal {
                Goal::Present => shared.leaving.remove(&job.address),
                Goal::Absent => shared.leaving.insert(job.address.clone()),
            };
        }
        let address = job.address.clone();
        let mut outcome = self.run_alone(job, SCHEDULING_GRACE).await;
        if !leads {
            return outcome;
        }
        if outcome.result.is_ok() {
            self.no_longer_changing(&address);
        }
        let parked = {
            let mut shared = self.shared();
            shared.control_planes_running -= 1;
            shared.control_planes_ended += 1;
            shared.awaiting_peers.remove(&address);
            let is_last = shared.control_planes_running == 0 && outcome.result.is_ok();
            if is_last { std::mem::take(&mut shared.parked) } else { Vec::new() }
        };
        let resume = |job: Job| async move {
            let job = Job { deadline: job.deadline.renewed(), ..job };
            (job.address.clone(), self.run_alone(job, Duration::ZERO).await)
        };
        for (address, resumed) in join_all(parked.into_iter().map(resume)).await {
            outcome.warnings.extend(resumed.warnings.iter().map(|it| format!("{address}: {it}")));
            outcome.failed_workers.extend(resumed.result.err().map(|failure| (address, failure)));
        }
        outcome
    }

    async fn run_alone(&self, job: Job, grace: Duration) -> Outcome {
        let mut run = Run {
            cluster: self,
            work: Work::new(job.deadline.clone()),
            name: job.wanted.name.clone(),
            job,
            progress: Progress::default(),
            turn: None,
            is_working: false,
            taken: Vec::new(),
            announced: None,
            unanswered_since: None,
            was_silent: false,
        };
        let result = loop {
            match run.converge(grace).boxed().await {
                Ok(Some(Parking { reason, control_planes_ended })) => {
                    let mut shared = self.shared();
                    // If one has ended since the last look, it may have been the last.
                    if shared.control_planes_ended != control_planes_ended {
                        continue;
                    }
                    if !grace.is_zero() {
                        run.work.warn(format!(
                            "It is not done yet, because {reason}. The last control plane of this \
                             apply finishes it; if there is none, the next plan shows it again."
                        ));
                    }
                    shared.working -= usize::from(run.is_working);
                    shared.parked.push(run.job);
                    return Outcome {
                        deferred: true,
                        ..outcome(Ok(()), run.work, &run.progress, run.name)
                    };
                }
                Ok(None) => break Ok(()),
                Err(failure) => break Err(failure),
            }
        };
        if result.is_err() && run.job.wanted.goal == Goal::Present {
            run.back_out().boxed().await;
        }
        run.set_working(false);
        outcome(result, run.work, &run.progress, run.name)
    }
}

fn outcome(
    result: Result<(), Failure>,
    work: Work,
    done: &Progress,
    name: Option<String>,
) -> Outcome {
    let warnings = work.into_warnings();
    Outcome {
        result,
        warnings,
        installed: done.installed,
        deferred: false,
        name,
        failed_workers: Vec::new(),
    }
}

struct Parking {
    reason: String,
    control_planes_ended: usize,
}

struct Run<'a> {
    cluster: &'a Cluster,
    job: Job,
    work: Work,
    name: Option<String>,
    progress: Progress,
    turn: Option<Turn>,
    is_working: bool,
    taken: Vec<Step>,
    announced: Option<Step>,
    unanswered_since: Option<Instant>,
    was_silent: bool,
}

impl Run<'_> {
    async fn converge(&mut self, grace: Duration) -> Result<Option<Parking>, Failure> {
        let what = match self.job.wanted.goal {
            Goal::Present => format!("{} to be a healthy node", self.job.address),
            Goal::Absent => format!("{} to leave the cluster", self.job.address),
        };
        // It is out of service already, and may have failed on what the others are about to get.
        if self.job.is_resumed && self.job.wanted.role == Role::Worker && self.turn.is_none() {
            self.await_turn().await?;
        }
        let mut wait = self.work.deadline.waiting_for(&what);
        // Since when nothing but another node could have helped, and none was at work.
        let mut idle_since = None;
        self.set_working(true);
        loop {
            let control_planes_ended = self.cluster.shared().control_planes_ended;
            let observed = match wait.race(self.observe()).await? {
                Err(Failure::Passing(why)) => {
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
                self.cluster.check_not_halted().or_else(|halted| {
                    if wanted.goal == Goal::Present { Err(halted) } else { Ok(()) }
                })?;
                if !self.progress.applied && !self.progress.installed {
                    self.turn = None;
                }
            }
            self.note_awaiting_peers(&decision, &observed.survey);
            let (is_helped, patience) = {
                let shared = self.cluster.shared();
                let waits = shared.awaiting_peers.values();
                let stalled = waits.filter(|since| since.elapsed() >= PEER_PATIENCE).count();
                let is_helped = match decision {
                    Decision::AfterControlPlanes(_) => shared.control_planes_running > stalled,
                    _ => shared.working > 0,
                };
                let is_unsettled = shared.has_changed_control_plane;
                (is_helped, if is_unsettled { PATIENCE_AFTER_A_CHANGE } else { PATIENCE })
            };
            // From the first such look, so that a long step or turn before it uses none up.
            idle_since = (!is_helped).then(|| idle_since.unwrap_or_else(Instant::now));
            let is_idle_for = |limit| idle_since.is_some_and(|since| since.elapsed() >= limit);
            let seen = match decision {
                Decision::Done => {
                    self.warn_of_leftovers(&observed);
                    return Ok(None);
                }
                Decision::Refuse(reason) if is_idle_for(patience) => {
                    return Err(Failure::Lasting(reason));
                }
                Decision::AfterControlPlanes(reason) if is_idle_for(grace) => {
                    return Ok(Some(Parking { reason, control_planes_ended }));
                }
                Decision::Refuse(reason) if !is_helped => reason,
                Decision::AfterControlPlanes(reason) | Decision::Refuse(reason) => {
                    // The other nodes' deadlines bound this wait.
                    self.work.deadline = self.work.deadline.renewed();
                    wait.extend_to(&self.work.deadline);
                    reason
                }
                Decision::Wait(reason) => {
                    wait.race(self.with_cause(reason, &observed.survey)).await??
                }
                Decision::TakeInTurn(_) if self.turn.is_none() => {
                    self.await_turn().await?;
                    wait = self.work.deadline.waiting_for(&what);
                    continue;
                }
                Decision::Take(step) | Decision::TakeInTurn(step) => {
                    match self.take(&step, &observed).await {
                        Ok(()) => {
                            wait = self.work.deadline.waiting_for(&what);
                            continue;
                        }
                        Err(Failure::Passing(why)) => why,
                        Err(failure) => return Err(failure),
                    }
                }
            };
            wait.pause(seen).await?;
            wait.race(tokio::time::sleep(BETWEEN_LOOKS)).await?;
        }
    }

    /// Adds the machine's own account to the reason for a wait, or fails if the wait is in vain.
    async fn with_cause(&self, reason: String, survey: &Survey) -> Result<String, Failure> {
        match self.job.distribution.diagnose(survey, &self.work).await {
            // After a list of the control planes, it would read as part of the last one's line.
            Ok(Some(cause)) if reason.contains('\n') => {
                Ok(format!("{reason}\nOn {}: {cause}", self.job.address))
            }
            Ok(Some(cause)) => Ok(format!("{reason}; {cause}")),
            Ok(None) | Err(Failure::Passing(_)) => Ok(reason),
            Err(failure) => {
                // An earlier apply may have broken it with the change that the others are to get.
                if !self.progress.installed {
                    self.cluster.halt(&self.job.address);
                }
                Err(failure)
            }
        }
    }

    fn note_awaiting_peers(&self, decision: &Decision, survey: &Survey) {
        let awaiting = &mut self.cluster.shared().awaiting_peers;
        let is_installed = survey.target.presence == Presence::Waiting;
        if matches!(decision, Decision::Wait(_)) && is_installed && !survey.has_cluster() {
            awaiting.entry(self.job.address.clone()).or_insert_with(Instant::now);
        } else {
            awaiting.remove(&self.job.address);
        }
    }

    fn set_working(&mut self, is_working: bool) {
        let mut shared = self.cluster.shared();
        shared.working = shared.working + usize::from(is_working) - usize::from(self.is_working);
        self.is_working = is_working;
    }

    async fn await_turn(&mut self) -> Result<(), Failure> {
        self.set_working(false);
        let mut wait = self.work.deadline.waiting_for(format!("the turn of {}", self.job.address));
        loop {
            self.turn = self.cluster.try_turn(self.job.wanted.role, self.job.max_unavailable)?;
            if self.turn.is_some() {
                self.set_working(true);
                self.work.deadline = self.work.deadline.renewed();
                return Ok(());
            }
            // The deadline of the node that has the turn bounds this wait.
            if self.cluster.shared().working > 0 {
                wait.extend_to(&self.work.deadline.renewed());
            }
            wait.pause("another node is being changed").await?;
        }
    }

    async fn take(&mut self, step: &Step, observed: &Observed) -> Result<(), Failure> {
        let is_rollout = self.job.wanted.goal == Goal::Present && !self.progress.applied;
        if is_rollout && matches!(step, Step::Snapshot | Step::Drain | Step::HandOver | Step::Apply)
        {
            self.cluster.check_not_halted()?;
            self.progress.was_ready |= observed.node.as_ref().is_some_and(|node| node.is_ready);
        }
        let label = describe(step);
        let repeats = self.taken.iter().filter(|earlier| *earlier == step).count();
        if repeats >= MOST_REPEATS {
            return Err(Failure::Lasting(format!("{repeats} rounds of {label} had no effect.")));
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
                progress.installed = !matches!(result, Err(Failure::Passing(_)));
                result?;
            }
            Step::Found { on } => {
                self.cluster.check_not_halted()?;
                self.cluster.choose_founder(on)?;
                progress.installed |= survey.target.presence == Presence::Blank;
                machine.found(on, work).await.inspect_err(|failure| {
                    progress.installed &= !matches!(failure, Failure::Passing(_))
                        || survey.target.presence != Presence::Blank;
                    if matches!(failure, Failure::Lasting(_)) {
                        self.cluster.halt(on);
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
                self.cluster.shared().has_snapshot = true;
            }
            Step::Drain => {
                progress.drained = true;
                let drained =
                    kubernetes.drain(name, &work.deadline.within(self.job.drain_limit)).await;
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
                self.cluster.shared().has_changed_control_plane |=
                    self.job.wanted.role == Role::ControlPlane;
                let result = machine.apply(survey, work).await;
                progress.applied |= !matches!(result, Err(Failure::Passing(_)));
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
    async fn back_out(&mut self) {
        let Progress { applied, drained, .. } = self.progress;
        if !applied && !drained {
            return;
        }
        self.cluster.halt(&self.job.address);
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

fn describe(step: &Step) -> String {
    match step {
        Step::Install => "installing".into(),
        Step::Found { on } => format!("founding the cluster on {on}"),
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
