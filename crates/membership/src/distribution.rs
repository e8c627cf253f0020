use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use async_trait::async_trait;
use slipway_api::Result;
use slipway_wait::Deadline;

use crate::{EtcdMember, NodeApi, Survey};

/// How one node of Talos or k3s, the target, is looked at and acted on.
///
/// Any step may be repeated, also after an interruption. Only `observe` is ever abandoned half-way.
/// After a transient error the executor looks again, and repeats the step if it is still called for.
#[async_trait]
pub trait Distribution: Send + Sync {
    /// Looks once, and briefly, at the target, at every declared control plane, and at `others`.
    ///
    /// etcd's members must be listed before the machines are asked whether they hold data.
    /// Otherwise one that joins in between would look like a member that has lost its disk.
    async fn observe(&self, others: &[String]) -> Result<Survey>;

    /// Called while the target is waited for. Returns what the survey does not say of the cause,
    /// and fails for good if waiting cannot cure it.
    async fn diagnose(&self, _survey: &Survey, _work: &Work) -> Result<Option<String>> {
        Ok(None)
    }

    /// The IP addresses that the target's Node may have, where it is declared by a name or by an
    /// address that is not its own.
    async fn addresses(&self) -> Vec<IpAddr> {
        Vec::new()
    }

    /// Called when whoever owns the target's machine has powered it off.
    fn machine_has_stopped(&self) {}

    /// `None` while there are no credentials for it.
    fn kubernetes(&self) -> Option<&dyn NodeApi>;

    /// The control plane that has accepted a bootstrap from an earlier apply, and has no data yet.
    async fn bootstrapping(&self, _survey: &Survey) -> Result<Option<String>> {
        Ok(None)
    }

    /// Returns once the machine is no longer blank. It need not have joined.
    async fn install(&self, survey: &Survey, work: &Work) -> Result<()>;

    /// `on` is the target, or a [`Waiting`](crate::Presence) machine that was told so before.
    /// Returns once it holds data. A permanent error halts the rollout, unless it is a time-out or
    /// an interruption.
    async fn bootstrap(&self, on: &str, work: &Work) -> Result<()>;

    /// Fetches what the survey says that the target lacks for its change, while it stays in service.
    async fn pull_images(&self, _survey: &Survey, _work: &Work) -> Result<()> {
        Ok(())
    }

    /// Whether a change that needs a drain stops the pods that are left.
    fn reboots(&self) -> bool {
        false
    }

    /// Makes the survey's change, or a first part of it. Returns once `observe` can no longer
    /// mistake the old process or boot for the new one.
    async fn apply(&self, survey: &Survey, work: &Work) -> Result<()>;

    /// Gives the target's Node the labels and taints that the survey says that it lacks.
    async fn mark_node(&self) -> Result<()> {
        Ok(())
    }

    /// Called when the job is done. Returns a warning of what it has had to give up.
    fn left_undone(&self, _has_cluster: bool) -> Option<String> {
        None
    }

    /// Called when the target did not become healthy after `apply`, with a new deadline.
    async fn roll_back(&self, _work: &Work) -> Result<()> {
        Ok(())
    }

    /// Saves the target's copy of the cluster's data on this machine, and verifies it.
    async fn snapshot(&self, folder: &Path, work: &Work) -> Result<PathBuf>;

    /// Called on the first control plane of an upgrade.
    async fn snapshot_on_host(&self, _work: &Work) -> Result<()> {
        Ok(())
    }

    /// Called on the control plane whose job has restored a snapshot, once it is healthy.
    async fn finish_restore(&self, _work: &Work) -> Result<()> {
        Ok(())
    }

    /// Makes another member etcd's leader.
    async fn hand_over(&self, work: &Work) -> Result<()>;

    /// The member is the target's own, or one that is certain never to run again.
    async fn remove_member(&self, member: &EtcdMember, survey: &Survey, work: &Work) -> Result<()>;

    /// Called on a healthy control plane once all of them run the same Kubernetes.
    async fn finish(&self, _work: &Work) -> Result<()> {
        Ok(())
    }

    /// Resets or uninstalls the target. Returns once it has stopped being a node.
    async fn wipe(&self, work: &Work) -> Result<()>;
}

/// What the steps of one node share.
pub struct Work {
    pub deadline: Deadline,
    warnings: Mutex<Vec<String>>,
}

impl Work {
    pub fn new(deadline: Deadline) -> Self {
        Self { deadline, warnings: Mutex::default() }
    }

    pub fn warn(&self, warning: impl Into<String>) {
        let warning = warning.into();
        let mut warnings = self.warnings.lock().unwrap_or_else(PoisonError::into_inner);
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
