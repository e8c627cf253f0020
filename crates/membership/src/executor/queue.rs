//! Runs a job, and the workers' jobs that were left to it.

use futures_util::FutureExt;
use futures_util::future::join_all;
use slipway_api::{Error, Kind};

use super::run::Run;
use crate::{Coordinator, Goal, Job, JobOutcome, NodeRole, Wanted};

/// Brings one node to its goal, inside its [`Operation`](crate::Operation).
///
/// Workers that wait for control planes could take all of the CLI's slots. So only one of them,
/// the keeper, stays. The others leave their jobs to it and return, and it fails for any that it
/// cannot finish.
pub async fn run_job(coordinator: &Coordinator, job: Job) -> JobOutcome {
    {
        let (mut rollout, role) = (coordinator.rollout.state(), job.wanted.role);
        match job.wanted.goal {
            Goal::Absent => rollout.teardown.add(&job.removal, role == NodeRole::ControlPlane),
            _ => rollout.workers.stir(),
        }
    }
    let mut run = Run::new(coordinator, job);
    let mut outcome = loop {
        let Some(outcome) = run.finish().await else {
            let workers = &mut coordinator.rollout.state().workers;
            if workers.has_keeper {
                let outcome = JobOutcome { deferred: true, ..run.outcome(Ok(())) };
                tracing::info!("{}: leaving its change to another worker", run.label());
                workers.deferred.push(run.job);
                workers.stir();
                return outcome;
            }
            (workers.has_keeper, run.must_stay) = (true, true);
            continue;
        };
        break outcome;
    };
    if run.must_stay {
        run_deferred(coordinator, &mut outcome, run.waited_in_vain).await;
    }
    outcome
}

async fn run_deferred(coordinator: &Coordinator, keeper: &mut JobOutcome, is_in_vain: bool) {
    let resume = async |job: Job| {
        let wanted = Wanted { is_new: false, ..job.wanted };
        let job = Job { deadline: job.deadline.renewed(), wanted, ..job };
        let mut run = Run::new(coordinator, job);
        (run.must_stay, run.waited_in_vain) = (true, is_in_vain);
        let outcome = run.finish().await.expect("a job that must stay is never deferred");
        (run.label(), outcome)
    };
    loop {
        let deferred = {
            let workers = &mut coordinator.rollout.state().workers;
            workers.has_keeper = !workers.deferred.is_empty();
            std::mem::take(&mut workers.deferred)
        };
        if deferred.is_empty() {
            return;
        }
        for (label, resumed) in join_all(deferred.into_iter().map(&resume)).await {
            keeper
                .warnings
                .extend(resumed.warnings.iter().map(|it| format!("Worker {label}: {it}")));
            keeper.failed_workers.extend(resumed.result.err().map(|failure| (label, failure)));
        }
    }
}

impl Run<'_> {
    /// For a node that was changed, and did not come back healthy.
    fn refer_to_runbook(&self, failure: Error) -> Error {
        let names_one = failure.to_string().contains("docs/runbooks/");
        if !self.progress.applied || failure.kind == Kind::Cancelled || names_one {
            return failure;
        }
        let message =
            format!("{failure}\n\nSee docs/runbooks/failed-upgrade.md in Slipway's manual.");
        failure.with_message(message)
    }

    /// `None` if the job would rather give its slot back.
    async fn finish(&mut self) -> Option<JobOutcome> {
        let result = self.converge().boxed().await;
        if let Err(failure) = &result {
            self.back_out(failure).boxed().await;
        }
        self.release_lock().await;
        self.set_working(false);
        self.set_waiting(false);
        let result = result.map_err(|failure| self.refer_to_runbook(failure));
        result.map(|is_done| is_done.then_some(())).transpose().map(|it| self.outcome(it))
    }
}
