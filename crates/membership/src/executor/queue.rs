//! Runs a job, and the workers' jobs that were left to it.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use slipway_api::Result;

use super::converge::Deferral;
use super::run::Run;
use crate::{Coordinator, Goal, Job, JobOutcome, NodeRole, Progress, Work};

/// The CLI starts the resources that are ready within moments of each other.
const SCHEDULING_GRACE: Duration = Duration::from_secs(2);

/// Brings one node to its goal.
///
/// A worker never holds one of the CLI's slots for a control plane that has none yet. It
/// returns with a warning, and the control plane that ends last does its job.
pub async fn run_job(coordinator: &Coordinator, job: Job) -> JobOutcome {
    let leads = job.wanted.role == NodeRole::ControlPlane && job.wanted.goal == Goal::Present;
    if job.wanted.role == NodeRole::ControlPlane {
        let mut rollout = coordinator.rollout.state();
        rollout.control_planes_running += usize::from(leads);
        match job.wanted.goal {
            Goal::Present => rollout.leaving.remove(&job.address),
            Goal::Absent => rollout.leaving.insert(job.address.clone()),
        };
    }
    let address = job.address.clone();
    let mut outcome = run_alone(coordinator, job, SCHEDULING_GRACE).await;
    if !leads {
        return outcome;
    }
    if outcome.result.is_ok() {
        coordinator.forecast.no_longer_changing(&address);
    }
    let deferred = {
        let mut rollout = coordinator.rollout.state();
        rollout.control_planes_running -= 1;
        rollout.control_planes_ended += 1;
        rollout.awaiting_others.remove(&address);
        let is_last = rollout.control_planes_running == 0 && outcome.result.is_ok();
        if is_last { std::mem::take(&mut rollout.deferred) } else { Vec::new() }
    };
    let resume = |job: Job| async move {
        let job = Job { deadline: job.deadline.renewed(), ..job };
        (job.address.clone(), run_alone(coordinator, job, Duration::ZERO).await)
    };
    for (address, resumed) in join_all(deferred.into_iter().map(resume)).await {
        outcome.warnings.extend(resumed.warnings.iter().map(|it| format!("{address}: {it}")));
        outcome.failed_workers.extend(resumed.result.err().map(|failure| (address, failure)));
    }
    outcome
}

async fn run_alone(coordinator: &Coordinator, job: Job, grace: Duration) -> JobOutcome {
    let mut run = Run::new(coordinator, job);
    let result = loop {
        match run.converge(grace).boxed().await {
            Ok(Some(Deferral { reason, control_planes_ended })) => {
                let mut rollout = coordinator.rollout.state();
                // If one has ended since the last look, it may have been the last.
                if rollout.control_planes_ended != control_planes_ended {
                    continue;
                }
                if !grace.is_zero() {
                    run.work.warn(format!(
                        "This worker's change waits for the control planes, because {reason}. It \
                         is made after the last control plane of this apply. If the apply changes \
                         none, the next plan shows the change again."
                    ));
                }
                rollout.working -= usize::from(run.is_working);
                rollout.deferred.push(run.job);
                return JobOutcome {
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

fn outcome(result: Result<()>, work: Work, done: &Progress, name: Option<String>) -> JobOutcome {
    let warnings = work.into_warnings();
    JobOutcome {
        result,
        warnings,
        installed: done.installed,
        deferred: false,
        name,
        failed_workers: Vec::new(),
    }
}
