//! The state of one job while it runs.

use std::path::PathBuf;
use std::time::Duration;

use slipway_api::Result;
use slipway_kubernetes::{Drain, DrainFor};
use tokio::time::Instant;

use crate::locks::NodeLock;
use crate::{Coordinator, Goal, Job, JobOutcome, Progress, Step, Work};

/// How long a refusal must hold, with no other node at work, before it is an error. etcd takes
/// some seconds to elect a leader and to report it.
pub const PATIENCE: Duration = Duration::from_secs(15);

pub struct Run<'a> {
    pub coordinator: &'a Coordinator,
    pub job: Job,
    pub work: Work,
    /// The Node's name, once it is known.
    pub name: Option<String>,
    pub progress: Progress,
    pub drain: Drain,
    pub lock: Option<NodeLock<'a>>,
    /// Whether it is counted among the rollout's working jobs, and among its waiting workers.
    is_working: bool,
    is_waiting: bool,
    /// It is the keeper of the deferred jobs, or one of them.
    pub must_stay: bool,
    /// It or its keeper has given up on the control planes.
    pub waited_in_vain: bool,
    pub taken: Vec<Step>,
    pub announced: Option<Step>,
    /// Since when the announced step has been tried.
    pub trying_since: Instant,
    /// Since when Kubernetes should have answered, and has not.
    pub unanswered_since: Option<Instant>,
    pub was_silent: bool,
    pub up_since: Option<Instant>,
    pub last_snapshot: Option<PathBuf>,
}

impl<'a> Run<'a> {
    pub fn new(coordinator: &'a Coordinator, job: Job) -> Self {
        let purpose = match job.wanted.goal {
            Goal::Absent => DrainFor::Removal,
            _ if job.distribution.reboots() => DrainFor::Reboot,
            _ => DrainFor::Restart,
        };
        Self {
            coordinator,
            drain: Drain::new(purpose),
            work: Work::new(job.deadline.clone()),
            name: job.wanted.name.clone(),
            job,
            progress: Progress::default(),
            lock: None,
            is_working: false,
            is_waiting: false,
            must_stay: false,
            waited_in_vain: false,
            taken: Vec::new(),
            announced: None,
            trying_since: Instant::now(),
            unanswered_since: None,
            was_silent: false,
            up_since: None,
            last_snapshot: None,
        }
    }

    /// The node, as a message names it.
    pub fn label(&self) -> String {
        crate::observation::label(self.name.as_deref(), &self.job.address)
    }

    pub fn set_working(&mut self, is_working: bool) {
        recount(&mut self.coordinator.rollout.state().working, &mut self.is_working, is_working);
    }

    pub fn set_waiting(&mut self, is_waiting: bool) {
        let workers = &mut self.coordinator.rollout.state().workers;
        recount(&mut workers.count, &mut self.is_waiting, is_waiting);
    }

    pub async fn release_lock(&mut self) {
        if let Some(lock) = self.lock.take() {
            lock.release().await;
        }
    }

    pub fn outcome(&self, result: Result<()>) -> JobOutcome {
        JobOutcome {
            result,
            warnings: self.work.warnings(),
            installed: self.progress.installed,
            deferred: false,
            name: self.name.clone(),
            failed_workers: Vec::new(),
            last_snapshot: self.last_snapshot.clone(),
        }
    }
}

fn recount(count: &mut usize, is_counted: &mut bool, counts: bool) {
    *count = *count + usize::from(counts) - usize::from(std::mem::replace(is_counted, counts));
}
