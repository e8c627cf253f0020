//! Creating, changing and removing a node. Each deadline starts again when the node's job does.

use slipway_api::{Error, Kind, Result, Retry};
use slipway_membership::{JobOutcome, NodeRole, run_job};
use slipway_talos_config::MachineConfig;
use slipway_wait::Deadline;

use super::TalosNodeStatus::{Joined, Unfinished};
use super::job::Operation;
use super::{PriorTalosNode, TalosNode, TalosNodeState};
use crate::address::short_name;
use crate::probe::Probe;
use crate::{Reached, TalosAccess, TalosNotice, TalosRoute};

/// How a create or an update ended, once its job had started.
pub struct TalosApplied {
    pub outcome: JobOutcome,
    /// Ctrl-C ended a create after the install. The node goes on by itself, so that is no failure.
    pub was_interrupted: bool,
    /// Whether the old Node of a node with a new host name is gone.
    pub rename: Result<(), TalosNotice>,
    pub state: TalosNodeState,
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

    /// Takes the node out of its cluster, and resets it. `plan_token` is as a job takes it.
    pub async fn remove(
        &self,
        state: &TalosNodeState,
        plan_token: Option<String>,
        deadline: &Deadline,
    ) -> Result<TalosRemoval, TalosNotice> {
        let TalosAccess { route, cluster } = &self.access(state)?;
        if let Err(error) = check_address(state, route).await {
            return Ok(TalosRemoval::OtherMachine(error));
        }
        // A patch's file may be gone by the time that its node goes.
        let config = self.spec.render(self.secrets).ok().map(|(config, _)| config);
        let mut job =
            self.job(Operation::Remove(state), config.as_ref(), route, deadline.renewed())?;
        job.plan_token = plan_token;
        let outcome = run_job(cluster, job).await;
        if outcome.result.is_ok() && self.spec.role == NodeRole::ControlPlane {
            cluster.forecast.no_longer_exists(&self.spec.address.to_string());
        }
        Ok(TalosRemoval::Ran(outcome))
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
        let mut was_interrupted = false;
        // A failed create is removed by the next apply, which would wipe a node that is joining.
        if matches!(operation, Operation::Create)
            && outcome.installed
            && deadline.is_cancelled()
            && let Err(failure) = std::mem::replace(&mut outcome.result, Ok(()))
        {
            outcome.warnings.push(format!(
                "The node has its config, but may not have joined: {failure}. Apply again to finish."
            ));
            (outcome.deferred, was_interrupted) = (true, true);
        }
        let is_done = outcome.result.is_ok() && !outcome.deferred;
        let mut state = TalosNodeState {
            config_digest: Some(config.digest()),
            node_name: outcome.name.clone(),
            ..TalosNodeState::default()
        };
        let mut rename = Ok(());
        if let Operation::Update(PriorTalosNode { state: before, .. }) = operation {
            (state.etcd_member, state.was_ready) = (before.etcd_member, before.was_ready);
            if let Some(old) = before.node_name.as_ref().filter(|_| is_done) {
                rename = self.follow_rename(old, &config, route, deadline).await;
            }
        }
        state.status = Some(if is_done && rename.is_ok() { Joined } else { Unfinished });

        if outcome.result.is_ok() && rename.is_ok() {
            let mut seen = state.clone();
            if let Err(error) = self.observe(route, &mut seen).await {
                tracing::debug!("{}: {error}", self.spec.label);
            }
            // A drift in the moment since the job ended is for the next refresh to show.
            state =
                TalosNodeState { status: state.status, config_digest: state.config_digest, ..seen };
        }
        Ok(TalosApplied { outcome, was_interrupted, rename, state })
    }

    /// A node with a new host name registers again, and leaves its old Node behind.
    async fn follow_rename(
        &self,
        old: &str,
        config: &MachineConfig,
        route: &TalosRoute,
        deadline: &Deadline,
    ) -> Result<(), TalosNotice> {
        let Some(new) = config.hostname().map(short_name) else { return Ok(()) };
        if short_name(old) == new || self.spec.apply_mode.may_stage() {
            return Ok(());
        }
        let kubernetes = self.kubernetes(Some(config))?;
        let (what, deadline) = (format!("Node {new} to register"), deadline.renewed());
        let replaced = Retry::new(&deadline, &what).race(|| async {
            let name = Probe::of(route, self.spec.role).await.machine.name.filter(|it| it != old);
            match name {
                Some(name) if kubernetes.find_node(&name).await?.0.is_some() => {
                    Ok(kubernetes.delete_node(old).await?)
                }
                _ => Err(Error::new(Kind::Unavailable, "it has not yet")),
            }
        });
        replaced.await.map_err(|error| TalosNotice::cannot("rename", &self.spec.label, error))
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
