//! Create, update and delete: each is one job for the membership engine.

use std::sync::Arc;
use std::time::Duration;

use slipway_k3s::{Host, Probe, Role, Task, Version};
use slipway_membership::{Goal, Job, JobOutcome, NodeChange, Wanted};
use slipway_plugin::{Context, Diagnostic, Field, Parsed, Result};
use slipway_wait::Deadline;

use super::{Node, check_upgrade, engine_role};
use crate::{K3s, failed};
use slipway_node_resource::{self as nodes, NEVER_JOINED, Timeouts, Verb};

const USUAL_LIMIT: Duration = Duration::from_secs(20 * 60);
const LAST_LOOK_LIMIT: Duration = Duration::from_secs(30);

/// One operation on one node.
struct Operation<'a> {
    k3s: &'a K3s,
    cx: &'a Context,
    verb: Verb,
    goal: Goal,
    host: Arc<Host>,
    machine: Arc<slipway_k3s::Node>,
    deadline: Deadline,
}

impl Node {
    /// `keep` saves the state of a create that fails after it has changed the host.
    pub(super) async fn create(
        mut self,
        keep: impl Fn(&Self),
        k3s: &K3s,
        cx: &Context,
    ) -> Result<Self> {
        let work = self.begin(Verb::Create, Goal::Present, |it| it.create, &self, k3s, cx).await?;
        let probe = work.await_host(&self).await?;
        let installed = probe.version().filter(|_| probe.has_service(self.role()));
        let version = match (self.version, installed) {
            (Some(Parsed(version)), _) | (None, Some(version)) => version,
            (None, None) => work.first_version(self.channel.as_deref().unwrap_or("stable")).await?,
        };
        if let Some(installed) = installed.filter(|_| probe.has_joined()) {
            check_upgrade(installed, version)?;
        }
        self.version = Some(Parsed(version));
        self.drift = Some(Vec::new());
        self.record_keys(&work.host);

        let outcome = work.converge(&self, &probe, version).await?;
        if outcome.result.is_err() && outcome.installed {
            work.machine.give_up().await;
            cx.remember(NEVER_JOINED, &true);
            keep(&self);
        }
        work.conclude(&self, &outcome)?;
        work.look_again(&mut self).await;
        Ok(self)
    }

    pub(super) async fn update(mut self, prior: &Self, k3s: &K3s, cx: &Context) -> Result<Self> {
        let has_new_login = self.ssh.encode() != prior.ssh.encode();
        let is_alike = !prior.cluster.is_placeholder()
            && prior.drift.as_ref().is_none_or(Vec::is_empty)
            && self.version == prior.version
            && prior.setup()?.change_to(&self.setup()?) == NodeChange::None;
        // A node that is down must not hold up a change that does not concern it.
        if is_alike && !has_new_login && self.certificates_expire_at.is_some() {
            k3s.clusters.get(&self.cluster.id).forecast.no_longer_changing(self.address().as_str());
            return Ok(self);
        }
        let work = self.begin(Verb::Update, Goal::Present, |it| it.update, prior, k3s, cx).await?;
        let probe = work.await_host(&self).await?;
        if self.host_key.is_none() {
            self.record_keys(&work.host);
        }
        let version = match self.version {
            Some(Parsed(version)) => version,
            None => work.resolve(self.channel.as_deref().unwrap_or("stable")).await?,
        };
        if let Some(Parsed(running)) = prior.version {
            check_upgrade(running, version)?;
        }
        self.version = Some(Parsed(version));

        let outcome = work.converge(&self, &probe, version).await?;
        work.conclude(&self, &outcome)?;
        nodes::record_joined(cx);
        if self.certificates_expire_at.is_none() {
            work.look_again(&mut self).await;
        }
        Ok(self)
    }

    pub(super) async fn delete(self, k3s: &K3s, cx: &Context) -> Result<()> {
        if self.cluster.is_placeholder() {
            let detail = "It was imported and never applied, so its cluster is not known.";
            let error = Diagnostic::error(format!("Cannot remove node {}", self.name), detail);
            return Err(error.advise("Apply it once, or take it out of the state."));
        }
        let work = self.begin(Verb::Remove, Goal::Absent, |it| it.delete, &self, k3s, cx).await?;
        let outcome = work.run(&self, None, false).await;
        work.conclude(&self, &outcome)?;
        k3s.clusters.get(&self.cluster.id).forecast.no_longer_exists(self.address().as_str());
        Ok(())
    }

    async fn begin<'a>(
        &self,
        verb: Verb,
        goal: Goal,
        limit: fn(&Timeouts) -> Option<Duration>,
        prior: &Self,
        k3s: &'a K3s,
        cx: &'a Context,
    ) -> Result<Operation<'a>> {
        let deadline = cx.deadline(self.timeouts.as_ref().and_then(limit).unwrap_or(USUAL_LIMIT));
        let host = self.host(prior, k3s)?;
        let mut outgoing = k3s.clusters.get(&self.cluster.id).forecast.known_control_planes();
        outgoing.retain(|address| !self.cluster.addresses().contains(address));
        let task = Task {
            goal,
            setup: self.setup()?,
            name: self.name.clone(),
            address: self.address().clone(),
            before: prior.extras(),
            host: host.clone(),
            neighbours: k3s.neighbours(&self.cluster.id),
            outgoing: outgoing.iter().filter_map(|address| address.parse().ok()).collect(),
            had_data: verb == Verb::Update && !self.allow_cluster_rebuild && nodes::has_joined(cx),
            drain_on_upgrade: self.drain_on_upgrade,
        };
        let machine = slipway_k3s::Node::new(task, &deadline).await;
        let machine =
            Arc::new(machine.map_err(failed(format!("Cannot {verb} node {}", self.name)))?);
        Ok(Operation { k3s, cx, verb, goal, host, machine, deadline })
    }
}

impl Operation<'_> {
    fn explain(&self, node: &Node, error: slipway_k3s::Error) -> Diagnostic {
        let is_new_key = error.is_unexpected_host_key();
        let found = Diagnostic::error(format!("Cannot {} node {}", self.verb, node.name), error);
        if is_new_key { found.advise(super::refresh::AFTER_NEW_KEY) } else { found }
    }

    async fn await_host(&self, node: &Node) -> Result<Probe> {
        self.machine.await_host(&self.deadline).await.map_err(|error| self.explain(node, error))
    }

    async fn resolve(&self, channel: &str) -> Result<Version> {
        let version = self.deadline.race("the channel", self.k3s.releases.resolve(channel)).await?;
        version.map_err(failed("Cannot look up the channel"))
    }

    /// A channel has moved on since the cluster was made, and a new node must not be ahead of it.
    async fn first_version(&self, channel: &str) -> Result<Version> {
        let is_in_channel = |version: &Version| {
            !channel.starts_with('v') || channel == format!("v1.{}", version.minor)
        };
        match self.machine.cluster_version().await.filter(is_in_channel) {
            Some(version) => Ok(version),
            None => self.resolve(channel).await,
        }
    }

    async fn converge(&self, node: &Node, probe: &Probe, version: Version) -> Result<JobOutcome> {
        let staged =
            self.machine.stage(probe, version, node.airgap, &self.k3s.releases, &self.deadline);
        if let Err(error) = staged.await {
            if node.role() == Role::Server {
                self.k3s.clusters.get(&node.cluster.id).halt(node.address().as_str());
            }
            return Err(self.explain(node, error));
        }
        Ok(self.run(node, Some(version), probe.is_unfinished()).await)
    }

    async fn run(&self, node: &Node, version: Option<Version>, is_resumed: bool) -> JobOutcome {
        let job = Job {
            distribution: self.machine.clone(),
            wanted: Wanted {
                goal: self.goal,
                role: engine_role(node.role()),
                name: Some(node.name.clone()),
                kubernetes: version.map(Into::into),
                installs_before_bootstrap: false,
            },
            address: node.address().to_string(),
            control_planes: node.cluster.addresses(),
            max_unavailable: node.max_unavailable,
            is_resumed,
            drain_limit: node.drain_timeout,
            deadline: self.deadline.clone(),
            plan_token: nodes::plan_token(self.cx).filter(|_| self.goal == Goal::Absent),
        };
        slipway_membership::run_job(&self.k3s.clusters.get(&node.cluster.id), job).await
    }

    fn conclude(&self, node: &Node, outcome: &JobOutcome) -> Result<()> {
        nodes::conclude(outcome, self.verb, &node.name, self.cx)
    }

    /// The node is done whatever this finds; the next refresh looks too.
    async fn look_again(&self, node: &mut Node) {
        let deadline = self.cx.deadline(LAST_LOOK_LIMIT);
        if let Ok(probe) = self.host.inspect(node.role(), &deadline).await {
            node.record_expiry(&probe);
        }
    }
}
