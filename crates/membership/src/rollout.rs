//! What the jobs of one apply know of each other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use slipway_api::{Error, Result};
use tokio::time::Instant;

use crate::Job;

#[derive(Default)]
pub(crate) struct Rollout(Mutex<RolloutState>);

#[derive(Default)]
pub(crate) struct RolloutState {
    /// Jobs that have a step to take or are waiting for their own machine, and so will end.
    pub working: usize,
    /// Control planes that are being added or changed, and how many have been.
    pub control_planes_running: usize,
    pub control_planes_ended: usize,
    /// Whether this apply has changed a control plane, which the others may be recovering from.
    pub has_changed_control_plane: bool,
    /// Since when each control plane has been installed, and has waited for another to answer.
    pub awaiting_others: BTreeMap<String, Instant>,
    /// Workers that gave their slot back, for the last control plane to finish.
    pub deferred: Vec<Job>,
    /// The control planes that this apply removes.
    pub leaving: BTreeSet<String>,
    pub has_snapshot: bool,
    halted_at: Option<String>,
}

impl Rollout {
    pub fn state(&self) -> MutexGuard<'_, RolloutState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn halt(&self, failed_node: &str) {
        self.state().halted_at.get_or_insert_with(|| failed_node.to_owned());
    }

    pub fn check_not_halted(&self) -> Result<()> {
        match &self.state().halted_at {
            Some(node) => Err(Error::refused(format!(
                "It was left as it is, because the rollout stopped at {node}."
            ))),
            None => Ok(()),
        }
    }
}
