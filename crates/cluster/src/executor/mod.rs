//! Takes the planner's steps for one pool, and observes again after each wave of them.

mod adoption;
mod converge;
mod creator;
mod guards;
mod hosted;
mod journal;
mod machine_steps;
mod node_steps;
mod observe;
mod refresh;
mod run;
mod teardown;

use std::sync::Arc;
use std::time::Duration;

use slipway_api::Result;
use slipway_wait::Deadline;

use self::run::Run;
use crate::{
    HealthCheck, Infrastructure, Mark, ObservedPool, Permit, PoolDistribution, PoolSpec, Scope,
};

/// One pool, with all that it takes to observe and change it.
///
/// A deadline that is passed in counts anew for each step of each node.
#[derive(Clone)]
pub struct Pool {
    pub spec: PoolSpec,
    pub policy: Policy,
    pub infrastructure: Arc<dyn Infrastructure>,
    pub distribution: Arc<dyn PoolDistribution>,
}

/// What guards the workloads.
#[derive(Clone)]
pub struct Policy {
    pub drain_timeout: Duration,
    pub checks: Vec<HealthCheck>,
    /// No budget, volume or silent API stops the removal of these nodes.
    pub forced: Forced,
    pub discards_local_volumes: bool,
}

#[derive(Clone)]
pub enum Forced {
    All,
    /// By name or by address.
    Nodes(Vec<String>),
}

pub struct Outcome {
    pub result: Result<()>,
    pub observed: ObservedPool,
    pub warnings: Vec<String>,
}

impl Policy {
    pub(crate) fn is_forced(&self, mark: &Mark) -> bool {
        let address = mark.address.map(|it| it.to_string());
        match &self.forced {
            Forced::All => true,
            Forced::Nodes(nodes) => {
                nodes.iter().any(|it| *it == mark.name || Some(it) == address.as_ref())
            }
        }
    }
}

impl Pool {
    /// Makes the pool, or finishes a create that did not end. For a control plane, that includes
    /// the bootstrap. Call [`claim_name`](Self::claim_name) before the first try.
    pub async fn create(
        &self,
        before: ObservedPool,
        permit: Permit,
        deadline: &Deadline,
    ) -> Outcome {
        Run::new(self, before, Some(Permit { changes_machines: true, ..permit }), true, deadline)
            .finish()
            .await
    }

    pub async fn update(
        &self,
        before: ObservedPool,
        permit: Permit,
        deadline: &Deadline,
    ) -> Outcome {
        Run::new(self, before, Some(permit), false, deadline).finish().await
    }

    /// For an update that has no steps. One that was killed at its very end has left these.
    pub async fn delete_boot_images(&self, deadline: &Deadline) -> Result<()> {
        self.infrastructure.delete_boot_images(self.scope(), deadline).await
    }

    fn scope(&self) -> Scope<'_> {
        Scope { cluster: &self.spec.name.cluster, pool: Some(&self.spec.name.pool) }
    }
}
