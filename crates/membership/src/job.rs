//! What the executor is given for one node, and what it returns.

use std::sync::Arc;
use std::time::Duration;

use slipway_api::{Error, Result};
use slipway_wait::Deadline;

use crate::{Distribution, Wanted};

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
    /// It starts again when the node gets the lock.
    pub deadline: Deadline,
    /// For a removal: the [`plan_token`](crate::Forecast::plan_token) of its plan.
    pub plan_token: Option<String>,
}

pub struct JobOutcome {
    pub result: Result<()>,
    pub warnings: Vec<String>,
    /// Whether a blank machine was installed, so that there is something to clean up.
    pub installed: bool,
    /// Whether the job was left to a control plane.
    pub deferred: bool,
    /// The Node's name, if it was learnt.
    pub name: Option<String>,
    /// Each worker that this control plane was left to finish, and that failed.
    pub failed_workers: Vec<(String, Error)>,
}
