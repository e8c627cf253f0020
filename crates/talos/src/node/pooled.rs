//! The jobs of a node whose caller runs them itself, and keeps no state of it.

use std::sync::Arc;

use slipway_membership::Job;
use slipway_wait::Deadline;

use super::job::Operation;
use super::{PriorTalosNode, TalosNode, TalosNodeOrigin, TalosNodeState, TalosNodeStatus};
use crate::TalosNotice;
use crate::distribution::{ManifestSync, TalosDistribution};

impl TalosNode<'_> {
    /// Installs the machine, or goes on where an earlier job stopped. `syncs_manifests` if those
    /// have changed.
    pub fn job_to_join(
        &self,
        syncs_manifests: bool,
        deadline: Deadline,
    ) -> Result<Job, TalosNotice> {
        let mut job = self.job_to_stay(Operation::Create, syncs_manifests, deadline)?;
        job.wanted.is_new = false;
        Ok(job)
    }

    /// `is_resumed` if an earlier change did not end.
    pub fn job_to_update(
        &self,
        is_resumed: bool,
        syncs_manifests: bool,
        deadline: Deadline,
    ) -> Result<Job, TalosNotice> {
        let status = if is_resumed { TalosNodeStatus::Unfinished } else { TalosNodeStatus::Joined };
        self.job_to_stay(Operation::Update(&self.prior(status, true)), syncs_manifests, deadline)
    }

    fn job_to_stay(
        &self,
        operation: Operation,
        syncs_manifests: bool,
        deadline: Deadline,
    ) -> Result<Job, TalosNotice> {
        let route = self.access(&TalosNodeState::default())?.route;
        let (config, _) = self.spec.render(self.secrets)?;
        let mut job = self.job(operation, Some(&config), &route, deadline)?;
        if let Some(version) =
            config.api_server_version().filter(|_| syncs_manifests && self.spec.syncs_manifests())
        {
            let mut target = self.target(operation, Some(&config), &route)?;
            target.manifests = ManifestSync::For(version);
            job.distribution = Arc::new(TalosDistribution::new(target));
        }
        Ok(job)
    }

    pub fn job_to_remove(&self, has_joined: bool, deadline: Deadline) -> Result<Job, TalosNotice> {
        let prior = self.prior(TalosNodeStatus::Joined, has_joined);
        let (route, (config, _)) =
            (self.access(&prior.state)?.route, self.spec.render(self.secrets)?);
        self.job(Operation::Remove(&prior), Some(&config), &route, deadline)
    }

    fn prior(&self, status: TalosNodeStatus, has_joined: bool) -> PriorTalosNode {
        let state = TalosNodeState {
            status: Some(status),
            node_name: self.spec.hostname.clone(),
            machine_uuid: self.spec.machine_id.clone(),
            ..TalosNodeState::default()
        };
        // With no last spec to compare, the job goes by what the machine runs.
        PriorTalosNode { origin: TalosNodeOrigin::Imported, state, has_joined }
    }
}
