//! Create, update and remove: each is one job for the membership engine.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use slipway_api::Error;
use slipway_membership::{
    Distribution, Goal, Job, JobOutcome, Joined, NodeChange, RemovalPlan, Restore, Survey, Wanted,
    run_job,
};
use slipway_wait::{Deadline, GaveUp};

use super::{K3sEngine, K3sNodeSpec, PriorNode};
use crate::distribution::{Driver, Task};
use crate::{Extras, Host, HostKeys, K3sRole, K3sVersion, Probe};

const LAST_PROBE_LIMIT: Duration = Duration::from_secs(30);

/// A node whose job has run, well or not.
pub struct AppliedNode {
    pub outcome: JobOutcome,
    pub version: K3sVersion,
    pub host_keys: HostKeys,
    /// `None` if it was not read.
    pub certificates_expire_at: Option<SystemTime>,
}

impl AsRef<JobOutcome> for AppliedNode {
    fn as_ref(&self) -> &JobOutcome {
        &self.outcome
    }
}

/// How a node is removed.
pub struct NodeRemoval {
    pub plan: RemovalPlan,
    pub is_forced: bool,
    pub snapshot_folder: Option<PathBuf>,
}

/// At which stage a job was kept from starting.
#[derive(Debug)]
pub enum NodeJobError {
    Host(Error),
    Channel(Error),
    UnsupportedUpgrade(String),
    GaveUp(GaveUp),
}

type Result<T> = std::result::Result<T, NodeJobError>;

/// What an operation must know of the node's past.
#[derive(Default)]
pub(super) struct History {
    pub host_keys: HostKeys,
    pub extras: Extras,
    pub member_address: Option<String>,
    pub has_joined: bool,
    pub is_new: bool,
    pub is_pooled: bool,
}

/// One operation on one node.
pub(super) struct Operation<'a> {
    engine: &'a K3sEngine,
    spec: &'a K3sNodeSpec,
    goal: Goal,
    has_joined: bool,
    is_new: bool,
    pub host: Arc<Host>,
    pub driver: Arc<Driver>,
    deadline: &'a Deadline,
}

impl K3sEngine {
    /// If the outcome is a failure and says `installed`, the node must be kept and later removed.
    pub async fn create(&self, spec: &K3sNodeSpec, deadline: &Deadline) -> Result<AppliedNode> {
        let history = History { extras: spec.extras(), is_new: true, ..History::default() };
        let work = self.begin(spec, Goal::Present, history, deadline).await?;
        let probe = work.await_host().await?;
        let installed = probe.version().filter(|_| probe.has_service(spec.role.kind()));
        let version = match spec.version.or(installed) {
            Some(version) => version,
            None => work.first_version().await?,
        };
        check_upgrade(installed.filter(|_| probe.has_joined()), version)?;

        let mut node = work.converge(&probe, version).await?;
        match node.outcome.result {
            Ok(()) => node.certificates_expire_at = work.read_expiry().await,
            Err(_) if node.outcome.installed => work.driver.give_up().await,
            Err(_) => {}
        }
        Ok(node)
    }

    /// Returns `None` if the change does not concern the host, which is then not asked, so that a
    /// node that is down holds nothing up. With `read_expiry` it is always asked.
    pub async fn update(
        &self,
        spec: &K3sNodeSpec,
        prior: &PriorNode,
        read_expiry: bool,
        deadline: &Deadline,
    ) -> Result<Option<AppliedNode>> {
        let is_alike = prior.spec.as_ref().is_some_and(|old| old.ssh == spec.ssh)
            && prior.change_to(spec) == Some(NodeChange::None);
        if is_alike && prior.drift.is_empty() && spec.version == prior.version && !read_expiry {
            return Ok(None);
        }
        let history = History {
            host_keys: prior.host_keys.clone(),
            extras: prior
                .spec
                .as_ref()
                .map_or_else(|| prior.settings.extras(), K3sNodeSpec::extras),
            member_address: prior.facts.as_ref().and_then(|it| it.etcd_address.clone()),
            has_joined: prior.has_joined,
            is_new: false,
            is_pooled: false,
        };
        let work = self.begin(spec, Goal::Present, history, deadline).await?;
        let probe = work.await_host().await?;
        let version = match spec.version {
            Some(version) => version,
            None => work.channel_version().await?,
        };
        check_upgrade(prior.version, version)?;
        if let Some(before) = prior.spec.as_ref().map(|it| &it.handle.cluster)
            && self.is_serial
            && spec.role.kind() == K3sRole::Agent
            && before.differs_for_agents(&spec.handle.cluster)
        {
            let check =
                deadline.race("the servers' Nodes", work.driver.check_servers_have_left(before));
            check.await.map_err(NodeJobError::GaveUp)?.map_err(NodeJobError::Host)?;
        }
        if prior.needs_restart_for(spec) {
            work.driver.require_restart(deadline).await.map_err(NodeJobError::Host)?;
        }

        let mut node = work.converge(&probe, version).await?;
        if read_expiry && node.outcome.result.is_ok() {
            node.certificates_expire_at = work.read_expiry().await;
        }
        Ok(Some(node))
    }

    /// `spec` is that of `prior`.
    pub async fn remove(
        &self,
        spec: &K3sNodeSpec,
        prior: &PriorNode,
        NodeRemoval { plan, is_forced, snapshot_folder }: NodeRemoval,
        deadline: &Deadline,
    ) -> Result<JobOutcome> {
        let work = self.begin(spec, Goal::Absent, History::of(spec, prior), deadline).await?;
        let mut job = Job { removal: plan, snapshot_folder, ..work.job(None) };
        job.wanted.is_forced = is_forced;
        // An agent counts as installed only once it has joined, which the state may not know.
        if !prior.has_joined
            && spec.role.kind() == K3sRole::Agent
            && work.driver.observe(&[]).await.is_ok_and(|it| it.target.is_installed())
        {
            job.wanted.joined = Joined::Yes;
        }
        Ok(run_job(&self.clusters.get(&spec.handle.id), job).await)
    }

    /// A node and its cluster, as its removal would see them.
    pub async fn survey(
        &self,
        spec: &K3sNodeSpec,
        host_keys: HostKeys,
        deadline: &Deadline,
    ) -> Option<Survey> {
        let history = History { host_keys, ..History::default() };
        let work = self.begin(spec, Goal::Absent, history, deadline).await.ok()?;
        self.clusters.get(&spec.handle.id).survey(&*work.driver).await.ok()
    }

    pub(super) async fn begin<'a>(
        &'a self,
        spec: &'a K3sNodeSpec,
        goal: Goal,
        history: History,
        deadline: &'a Deadline,
    ) -> Result<Operation<'a>> {
        let host = self.host(&spec.ssh, &history.host_keys).map_err(NodeJobError::Host)?;
        let mut outgoing = self.clusters.get(&spec.handle.id).known_control_planes();
        outgoing.retain(|address| !spec.handle.server_addresses().contains(address));
        let task = Task {
            goal,
            setup: spec.setup(),
            name: spec.name.clone(),
            address: spec.address().clone(),
            before: history.extras,
            member_address: history.member_address,
            host: host.clone(),
            connections: self.connections(&spec.handle.id),
            outgoing: outgoing.iter().filter_map(|address| address.parse().ok()).collect(),
            drain_on_upgrade: spec.drain_on_upgrade,
            is_pooled: history.is_pooled,
        };
        let driver = Arc::new(Driver::new(task, deadline).await.map_err(NodeJobError::Host)?);
        let History { has_joined, is_new, .. } = history;
        Ok(Operation { engine: self, spec, goal, has_joined, is_new, host, driver, deadline })
    }
}

impl History {
    fn of(spec: &K3sNodeSpec, prior: &PriorNode) -> Self {
        let host_keys = prior.host_keys.clone();
        Self { host_keys, extras: spec.extras(), has_joined: prior.has_joined, ..Self::default() }
    }
}

pub(super) fn check_upgrade(running: Option<K3sVersion>, wanted: K3sVersion) -> Result<()> {
    let verdict = running.map_or(Ok(()), |running| running.check_upgrade_to(wanted));
    verdict.map_err(NodeJobError::UnsupportedUpgrade)
}

impl Operation<'_> {
    pub async fn await_host(&self) -> Result<Probe> {
        self.driver.await_host(self.deadline).await.map_err(NodeJobError::Host)
    }

    async fn channel_version(&self) -> Result<K3sVersion> {
        let lookup = self.engine.releases.resolve(self.spec.channel());
        let version = self.deadline.race("the channel", lookup).await;
        version.map_err(NodeJobError::GaveUp)?.map_err(NodeJobError::Channel)
    }

    /// A channel has moved on since the cluster was made, and a new node must not be ahead of it.
    async fn first_version(&self) -> Result<K3sVersion> {
        let channel = self.spec.channel();
        let is_in_channel = |version: &K3sVersion| {
            !channel.starts_with('v') || channel == format!("v1.{}", version.kubernetes().minor)
        };
        match self.driver.cluster_version().await.filter(is_in_channel) {
            Some(version) => Ok(version),
            None => self.channel_version().await,
        }
    }

    async fn converge(&self, probe: &Probe, version: K3sVersion) -> Result<AppliedNode> {
        let Self { engine, spec, deadline, .. } = self;
        let (cluster, host_keys) = (engine.clusters.get(&spec.handle.id), self.host.keys());
        let staged = self.driver.stage(probe, version, spec.airgap, &engine.releases, deadline);
        if let Err(error) = staged.await {
            if spec.role.kind() == K3sRole::Server {
                cluster.halt(Some(&spec.name), spec.address().as_str());
            }
            return Err(NodeJobError::Host(error));
        }
        let job = Job { is_resumed: probe.is_unfinished(), ..self.job(Some(version)) };
        let outcome = run_job(&cluster, job).await;
        Ok(AppliedNode { outcome, version, host_keys, certificates_expire_at: None })
    }

    pub fn job(&self, version: Option<K3sVersion>) -> Job {
        let spec = self.spec;
        Job {
            distribution: self.driver.clone(),
            wanted: Wanted {
                goal: self.goal,
                role: spec.role.kind().into(),
                name: Some(spec.name.clone()),
                kubernetes: version.map(K3sVersion::kubernetes),
                installs_before_bootstrap: false,
                joined: spec.record(self.has_joined).joined,
                is_new: self.is_new,
                may_rebuild: spec.role.allows_cluster_rebuild(),
                restore: Restore::No,
                is_forced: false,
            },
            address: spec.address().to_string(),
            former_name: None,
            max_unavailable: spec.role.max_unavailable(),
            is_resumed: false,
            drain_limit: spec.drain_timeout,
            deadline: self.deadline.clone(),
            snapshot_folder: spec.role.snapshot_folder(),
            removal: RemovalPlan::default(),
        }
    }

    /// The node is done whatever this finds; the next refresh looks too.
    async fn read_expiry(&self) -> Option<SystemTime> {
        let deadline = self.deadline.renewed().within(LAST_PROBE_LIMIT);
        self.host.inspect(self.spec.role.kind(), &deadline).await.ok()?.certificates_expire()
    }
}
