//! The state of one job while it runs.

use std::time::Duration;

use tokio::time::Instant;

use crate::{Coordinator, Job, NodeLock, Progress, Step, Work};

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
    pub lock: Option<NodeLock>,
    /// Whether it is counted among the rollout's working jobs.
    pub is_working: bool,
    pub taken: Vec<Step>,
    pub announced: Option<Step>,
    /// Since when Kubernetes should have answered, and has not.
    pub unanswered_since: Option<Instant>,
    pub was_silent: bool,
}

impl<'a> Run<'a> {
    pub fn new(coordinator: &'a Coordinator, job: Job) -> Self {
        Self {
            coordinator,
            work: Work::new(job.deadline.clone()),
            name: job.wanted.name.clone(),
            job,
            progress: Progress::default(),
            lock: None,
            is_working: false,
            taken: Vec::new(),
            announced: None,
            unanswered_since: None,
            was_silent: false,
        }
    }

    pub fn set_working(&mut self, is_working: bool) {
        let mut rollout = self.coordinator.rollout.state();
        rollout.working = rollout.working + usize::from(is_working) - usize::from(self.is_working);
        self.is_working = is_working;
    }
}
