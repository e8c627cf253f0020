//! Creating, changing and removing a node. Each deadline starts again when the node's job does.

use slipway_api::{Error, Kind, Result};
use slipway_membership::{JobOutcome, RemovalPlan, Survey, run_job};
use slipway_wait::Deadline;

use super::TalosNodeStatus::{Joined, Unfinished};
use super::job::Operation;
use super::{PriorTalosNode, TalosNode, TalosNodeState};
use crate::distribution::TalosDistribution;
use crate::{Reached, TalosAccess, TalosNotice, TalosRoute};

/// How a create or an update ended, once its job had started.
pub struct TalosApplied {
    pub outcome: JobOutcome,
    pub state: TalosNodeState,
}

impl AsRef<JobOutcome> for TalosApplied {
    fn as_ref(&self) -> &JobOutcome {
        &self.outcome
    }
}

pub enum TalosRemoval {
    Ran(JobOutcome),
    /// Another machine has the node's address, and was left alone.
    OtherMachine(Error),
}

impl TalosNode<'_> {
    /// Installs the machine, and bootstraps or joins the cluster.
    pub async fn create(&self, deadline: &Deadline) -> Result<TalosApplied, TalosNotice> {
        let access = self.access(&TalosNodeState::default())?;
        self.converge(Operation::Create, &access, deadline).await
    }

    /// Brings the node to its spec, whatever has happened to it since `prior`.
    pub async fn update(
        &self,
        prior: &PriorTalosNode,
        deadline: &Deadline,
    ) -> Result<TalosApplied, TalosNotice> {
        let access = self.access(&prior.state)?;
        let checked = check_address(&prior.state, &access.route).await;
        checked.map_err(|error| TalosNotice::cannot("update", &self.spec.label, error))?;
        self.converge(Operation::Update(prior), &access, deadline).await
    }

    /// Takes the node out of its cluster, and resets it.
    pub async fn remove(
        &self,
        prior: &PriorTalosNode,
        plan: RemovalPlan,
        is_forced: bool,
        deadline: &Deadline,
    ) -> Result<TalosRemoval, TalosNotice> {
        let TalosAccess { route, cluster } = &self.access(&prior.state)?;
        if let Err(error) = check_address(&prior.state, route).await {
            return Ok(TalosRemoval::OtherMachine(error));
        }
        // A patch's file may be gone by the time that its node goes.
        let config = self.spec.render(self.secrets).ok().map(|(config, _)| config);
        let mut job =
            self.job(Operation::Remove(prior), config.as_ref(), route, deadline.renewed())?;
        (job.removal, job.wanted.is_forced) = (plan, is_forced);
        Ok(TalosRemoval::Ran(run_job(cluster, job).await))
    }

    /// The node and its cluster, as its removal would see them.
    pub async fn survey(&self, prior: &PriorTalosNode) -> Option<Survey> {
        let TalosAccess { route, cluster } = self.access(&prior.state).ok()?;
        let target = self.target(Operation::Remove(prior), None, &route).ok()?;
        cluster.survey(&TalosDistribution::new(target)).await.ok()
    }

    async fn converge(
        &self,
        operation: Operation<'_>,
        TalosAccess { route, cluster }: &TalosAccess,
        deadline: &Deadline,
    ) -> Result<TalosApplied, TalosNotice> {
        let (config, _) = self.spec.render(self.secrets)?;
        let job = self.job(operation, Some(&config), route, deadline.renewed())?;
        let mut outcome = run_job(cluster, job).await;
        // A failed create is removed by the next apply, which would wipe a node that is joining.
        if matches!(operation, Operation::Create)
            && outcome.installed
            && deadline.is_cancelled()
            && let Err(failure) = std::mem::replace(&mut outcome.result, Ok(()))
        {
            outcome.warnings.push(format!(
                "The node has its config, but may not have joined: {failure}. Apply again to finish."
            ));
            outcome.deferred = true;
        }
        let is_done = outcome.result.is_ok() && !outcome.deferred;
        let mut state = TalosNodeState {
            config_digest: Some(config.digest()),
            node_name: outcome.name.clone(),
            keeps_marks: true,
            ..TalosNodeState::default()
        };
        if let Operation::Update(PriorTalosNode { state: before, .. }) = operation {
            (state.etcd_member, state.was_ready) = (before.etcd_member, before.was_ready);
            state.kubernetes_version.clone_from(&before.kubernetes_version);
            if !is_done {
                state.node_name = before.node_name.clone().or(state.node_name);
            }
        }
        state.status = Some(if is_done { Joined } else { Unfinished });

        if outcome.result.is_ok() {
            let mut seen = state.clone();
            if let Err(error) = self.observe(route, &mut seen).await {
                tracing::debug!("{}: {error}", self.spec.label);
            }
            // A drift in the moment since the job ended is for the next refresh to show.
            state =
                TalosNodeState { status: state.status, config_digest: state.config_digest, ..seen };
        }
        if is_done {
            // It has been healthy, even if the last look got no answer.
            state
                .kubernetes_version
                .get_or_insert(config.kubernetes_version().unwrap_or_default().into());
        }
        Ok(TalosApplied { outcome, state })
    }
}

/// Fails if a node of the cluster answers at this address, and is another machine.
async fn check_address(state: &TalosNodeState, route: &TalosRoute) -> Result<()> {
    let Ok(Reached::Configured(connection)) = route.reach().await else { return Ok(()) };
    match state.check_machine(&connection).await {
        Err(error) if error.kind == Kind::Untrusted => Err(error),
        _ => Ok(()),
    }
}
