//! What the executor is given for one node, and what it returns.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use slipway_api::{Error, Result};
use slipway_wait::Deadline;

use crate::{Distribution, RemovalPlan, Wanted};

/// One node to bring to its goal.
pub struct Job {
    pub distribution: Arc<dyn Distribution>,
    pub wanted: Wanted,
    pub address: String,
    /// The name that its Node had. If it turns out to have another, the old Node is deleted.
    pub former_name: Option<String>,
    pub max_unavailable: u32,
    /// An earlier apply changed the node, and never saw it healthy.
    pub is_resumed: bool,
    pub drain_limit: Duration,
    /// `None` if the user wants no snapshot.
    pub snapshot_folder: Option<PathBuf>,
    /// It starts again when the node gets the lock.
    pub deadline: Deadline,
    pub removal: RemovalPlan,
}

pub struct JobOutcome {
    pub result: Result<()>,
    pub warnings: Vec<String>,
    /// Whether a blank machine was installed, so that there is something to clean up.
    pub installed: bool,
    /// Whether the job was left to a worker that is still running, and fails if it is not done.
    pub deferred: bool,
    /// The Node's name, if it was learnt.
    pub name: Option<String>,
    /// Each worker that this one was left to finish, and that failed.
    pub failed_workers: Vec<(String, Error)>,
    /// The snapshot that was saved before the cluster's data was wiped.
    pub last_snapshot: Option<PathBuf>,
}

impl AsRef<Self> for JobOutcome {
    fn as_ref(&self) -> &Self {
        self
    }
}
