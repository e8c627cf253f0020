//! A worker that waits for control planes, which may be queued behind it.

use std::time::Duration;

use slipway_api::{Error, Result};

use super::run::Run;
use crate::Observed;
use crate::rollout::SCHEDULING_GRACE;

/// How long the keeper waits for a control plane of a running cluster to start its job.
const KEEPER_PATIENCE: Duration = Duration::from_secs(30);

impl Run<'_> {
    /// For when no control plane has been at work for `idle`. Returns whether to give the slot back.
    pub fn should_defer(
        &mut self,
        reason: &str,
        idle: Duration,
        observed: &Observed,
    ) -> Result<bool> {
        let (parallelism, worker) = (self.coordinator.parallelism, self.label());
        let (is_crowded, has_failed) = {
            let rollout = self.coordinator.rollout.state();
            (rollout.workers.count >= (parallelism / 2).max(2), rollout.has_control_plane_failed)
        };
        if parallelism == 1 {
            return Err(Error::refused(format!(
                "Worker {worker} must wait for the control planes, because {reason}. With \
                 -parallelism=1 they cannot start while the worker waits. Apply again, or use a \
                 parallelism of 2 or more."
            )));
        }
        if !self.must_stay && self.coordinator.pool.is_none() {
            return Ok(is_crowded || idle >= SCHEDULING_GRACE);
        }
        // The machines of a new cluster may take until the timeout.
        let has_cluster = observed.has_cluster();
        let is_late = idle >= KEEPER_PATIENCE && (has_cluster || has_failed);
        self.waited_in_vain |= is_late || self.work.deadline.remaining() < KEEPER_PATIENCE / 6;
        if self.waited_in_vain && !observed.control_planes_go_first {
            return Err(Error::refused(format!(
                "Worker {worker} must wait for the control planes, because {reason}. This apply \
                 is not working on any control plane. Create or upgrade the control planes \
                 first, then apply again."
            )));
        }
        Ok(false)
    }
}
