//! The jobs of a node whose config is made elsewhere, and whose cluster is not declared.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use slipway_api::{Error, Result, Retry};
use slipway_membership::{
    Goal, Job, JobOutcome, Joined, NodeRole, RemovalPlan, Restore, Survey, Wanted, run_job,
};
use slipway_talos_config::MachineConfig;
use slipway_version::Version;
use slipway_wait::Deadline;

use crate::address::short_name;
use crate::control_planes::member_addresses;
use crate::distribution::{ManifestSync, Scope, TalosDistribution, Target};
use crate::mark_preview::preview_marks;
use crate::{ApplyMode, Rollback, TalosAccess, TalosAddress, TalosConnection, TalosNotice};

/// As long as Talos's own graceful reset drains.
const DRAIN_LIMIT: Duration = Duration::from_secs(300);

pub struct StandaloneNode<'a> {
    pub access: &'a TalosAccess,
    pub role: NodeRole,
    /// Where control planes of its cluster are known to be, or to have been.
    pub control_planes: Vec<TalosAddress>,
}

/// How a [`StandaloneNode`] is reset.
pub struct StandaloneReset {
    pub plan: RemovalPlan,
    /// No budget, volume or silent API stops it.
    pub is_forced: bool,
    pub waits_for_pods: bool,
    pub reboots: bool,
    pub snapshot_folder: Option<PathBuf>,
    pub saves_keys: bool,
    /// Its config in the state, which names its Node when the machine cannot.
    pub config: Option<MachineConfig>,
}

impl StandaloneNode<'_> {
    /// Gives the node a config. It has joined afterwards, if its cluster could be found.
    pub async fn configure(
        &self,
        config: &MachineConfig,
        apply_mode: ApplyMode,
        may_change_identity: bool,
        rollback: Rollback,
        deadline: &Deadline,
    ) -> JobOutcome {
        let target = self.target(Scope::Config { may_change_identity });
        let target = Target { config: Some(config.clone()), apply_mode, rollback, ..target };
        let mut job = self.job(Goal::Configured, target, deadline);
        job.wanted.kubernetes =
            config.kubernetes_version().and_then(Version::of).filter(|_| !apply_mode.may_stage());
        run_job(&self.access.cluster, job).await
    }

    /// What a plan says of the labels and taints that go with `config`, or with the one in force.
    pub async fn preview_marks(
        &self,
        node: &str,
        config: Option<&MachineConfig>,
        connection: Option<&TalosConnection>,
    ) -> Option<TalosNotice> {
        let kubernetes = TalosDistribution::new(self.looking()).into_kubernetes();
        preview_marks(node, config, connection, Box::pin(kubernetes)).await
    }

    /// Bootstraps the cluster, unless this node or another holds its data.
    pub async fn bootstrap(&self, may_rebuild: bool, deadline: &Deadline) -> Result<JobOutcome> {
        let route = &self.access.route;
        let role = Retry::new(deadline, format!("{} to start etcd", route.node))
            .race(|| async { route.configured().await?.role().await });
        if role.await? == NodeRole::Worker {
            return Err(Error::refused(
                "the node is a worker, and only a control plane runs etcd; bootstrap a control \
                 plane instead",
            ));
        }
        let target = Target { outwaits_discovered: true, ..self.looking() };
        let mut job = self.job(Goal::Bootstrapped, target, deadline);
        job.wanted.may_rebuild = may_rebuild;
        Ok(run_job(&self.access.cluster, job).await)
    }

    pub async fn reset(&self, reset: StandaloneReset, deadline: &Deadline) -> JobOutcome {
        let StandaloneReset { saves_keys, reboots: reboots_after_reset, .. } = reset;
        let target = Target { saves_keys, reboots_after_reset, ..self.looking() };
        let mut job = self.job(Goal::Absent, target, deadline);
        job.wanted.is_forced = reset.is_forced;
        job.wanted.name = reset.config.as_ref().and_then(MachineConfig::hostname).map(short_name);
        (job.removal, job.snapshot_folder) = (reset.plan, reset.snapshot_folder);
        job.drain_limit = if reset.waits_for_pods { DRAIN_LIMIT } else { Duration::ZERO };
        run_job(&self.access.cluster, job).await
    }

    /// What a plan goes by.
    pub async fn survey(&self) -> Option<Survey> {
        self.access.cluster.survey(&TalosDistribution::new(self.looking())).await.ok()
    }

    fn looking(&self) -> Target {
        self.target(Scope::Config { may_change_identity: false })
    }

    fn target(&self, scope: Scope) -> Target {
        let route = self.access.route.clone();
        Target {
            address: route.node.clone(),
            route,
            role: self.role,
            control_planes: self.control_planes.clone(),
            scope,
            endpoints: Default::default(),
            former_member: None,
            former_name: None,
            kubernetes: None,
            config: None,
            apply_mode: ApplyMode::Auto,
            rollback: Rollback::Never,
            may_install: true,
            machine_uuids: Vec::new(),
            heeds_schematic: false,
            outwaits_discovered: false,
            restore_snapshot: None,
            manifests: ManifestSync::Never,
            saves_keys: false,
            reboots_after_reset: false,
        }
    }

    fn job(&self, goal: Goal, target: Target, deadline: &Deadline) -> Job {
        Job {
            address: target.address.to_string(),
            distribution: Arc::new(TalosDistribution::new(target)),
            wanted: Wanted {
                goal,
                role: self.role,
                name: None,
                kubernetes: None,
                installs_before_bootstrap: true,
                joined: Joined::Unknown,
                is_new: false,
                may_rebuild: false,
                restore: Restore::No,
                is_forced: false,
            },
            former_name: None,
            max_unavailable: 1,
            is_resumed: false,
            drain_limit: DRAIN_LIMIT,
            snapshot_folder: None,
            deadline: deadline.renewed(),
            removal: RemovalPlan::default(),
        }
    }
}

impl TalosConnection {
    /// Where the control planes of the node's cluster are, as far as it knows.
    pub async fn control_planes(&self) -> Result<Vec<TalosAddress>> {
        if self.services().await?.iter().any(|it| it.id == "etcd" && it.is_up()) {
            return Ok(member_addresses(self).await?.into_iter().map(|(_, it)| it).collect());
        }
        let discovered = self.discovered_control_planes().await?.into_iter();
        Ok(discovered.filter_map(|addresses| addresses.into_iter().next()).collect())
    }
}
