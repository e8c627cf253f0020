//! `talos_machine_config`.

mod change;
mod job;
mod model;
mod plan;
mod refresh;
mod render;

use slipway_membership::{NodeIntent, NodeRole};
use slipway_plugin::{
    Context, Diagnostic, Model, Parsed, Partial, Plan, Resource, Result, Stored, async_trait,
};
use slipway_talos::{Address, Kind, Reached, Route};

use self::job::Task;
pub use self::model::NodeConfig;
use self::model::{JOINED, MAINTENANCE, NOT_JOINED, UNFINISHED};
use super::access::{Access, address, explain, not_refreshed};
use super::apply::Apply;
use super::{Talos, preview};
use slipway_node_resource::{NEVER_JOINED, Planned, Verb, conclude, record_joined};

impl NodeConfig {
    /// The state of a node that another tool made. The first apply records the rest.
    fn stranger(node: &str) -> Result<Self> {
        address(node)?;
        let blank = String::new();
        Self::from_fields([
            Self::NODE.encode(&node.into()),
            Self::MACHINE_TYPE.encode(&blank),
            Self::CLUSTER_NAME.encode(&blank),
            Self::CLUSTER_ENDPOINT.encode(&blank),
            Self::CONTROL_PLANE_NODES.encode(&Vec::new()),
        ])
    }

    fn is_ours(&self) -> bool {
        !self.machine_type.is_empty()
    }

    fn record_intent(
        &self,
        intent: NodeIntent,
        may_rebuild: bool,
        talos: &Talos,
        cx: &Context,
    ) -> Result<()> {
        let Ok(secrets) = self.secrets(talos) else { return Ok(()) };
        let (own, control_planes) = self.addresses()?;
        let control_planes: Vec<_> = control_planes.iter().map(Address::to_string).collect();
        let cluster = &talos.clusters.get(&secrets.certs.os.cert);
        let (address, role) = (&own.to_string(), self.role());
        Planned { cluster, address, role, control_planes: &control_planes, may_rebuild }
            .record_intent(intent, cx)
    }

    /// Fails if a node of the cluster answers at this address, and is another machine.
    async fn check_address(&self, route: &Route) -> slipway_talos::Result<()> {
        let Ok(Reached::Configured(connection)) = route.reach().await else { return Ok(()) };
        match self.check_machine(&connection).await {
            Err(error) if error.kind == Kind::Foreign => Err(error),
            _ => Ok(()),
        }
    }

    async fn converge(mut self, task: Task<'_>, talos: &Talos, cx: &Context) -> Result<Self> {
        let (verb, machine_uuid) = match task {
            Task::Update { prior } => (Verb::Update, prior.machine_uuid.clone()),
            _ => (Verb::Create, None),
        };
        let (secrets, Access { route, cluster }) =
            (self.secrets(talos)?, self.access(talos, machine_uuid)?);
        if let Task::Update { prior } = task {
            prior
                .check_address(&route)
                .await
                .map_err(|error| explain("update", &self.node, &error))?;
        }
        let job = self.job(&task, &route, &secrets, cx)?;
        let deadline = job.deadline.clone();
        let mut outcome = slipway_membership::run_job(&cluster, job).await;
        // The node goes on after Ctrl-C. An error would taint it, and the next apply would wipe it.
        if matches!(task, Task::Create)
            && outcome.installed
            && deadline.is_cancelled()
            && let Err(failure) = std::mem::replace(&mut outcome.result, Ok(()))
        {
            outcome.warnings.push(format!("It is not done yet: {failure}. Apply again."));
            outcome.deferred = true;
            cx.remember(NEVER_JOINED, &true);
        }
        self.config_digest = Some(self.render(&secrets)?.0.digest());
        self.node_name = self.node_name.or(outcome.name.clone());
        self.status = Some(if outcome.deferred { UNFINISHED } else { JOINED }.into());

        let mut result = conclude(&outcome, verb, &self.node, cx);
        if let (Task::Update { prior }, Ok(()), false) = (&task, &result, outcome.deferred) {
            result = self.follow_rename(prior, &route, &secrets, cx).await;
        }
        if let Err(error) = result {
            let status = Some(UNFINISHED.into());
            match task {
                Task::Update { prior } if prior.is(JOINED) => {
                    cx.checkpoint(&Self { status, ..prior.clone() })
                }
                // A node that we did not install must not be tainted: the next apply would wipe it.
                Task::Create if outcome.installed => cx.checkpoint(&Self { status, ..self }),
                _ => {}
            }
            return Err(error);
        }

        let mut seen = self.clone();
        if let Err(error) = seen.refresh(&route, cx).await {
            tracing::debug!("{}: {error}", self.node);
        }
        if !outcome.deferred {
            record_joined(cx);
        }
        let Self {
            node_name, machine_uuid, running_talos_version, running_kubernetes_version, ..
        } = seen;
        Ok(Self {
            node_name,
            machine_uuid,
            running_talos_version,
            running_kubernetes_version,
            ..self
        })
    }
}

#[async_trait]
impl Resource for NodeConfig {
    type Provider = Talos;

    fn validate(config: &Partial<'_, Self>, cx: &Context) {
        let Some(listed) = config.get(Self::CONTROL_PLANE_NODES) else { return };
        let listed: Vec<_> = listed.iter().filter_map(|it| address(it).ok()).collect();
        let mut mapped =
            config.value(Self::CONTROL_PLANE_ENDPOINTS).unwrap_or_default().into_keys();
        if let Some(node) = mapped.find(|it| address(it).is_ok_and(|it| !listed.contains(&it))) {
            let fault = format!("The key {node} is not in `control_plane_nodes`.");
            cx.report(Diagnostic::invalid(fault).at(Self::CONTROL_PLANE_ENDPOINTS));
        }
        let own = config.get(Self::NODE).and_then(|node| address(&node).ok());
        let is_listed = own.map(|own| listed.contains(&own));
        let repeated = listed.iter().enumerate().find(|(at, it)| listed[..*at].contains(it));
        let fault = match (config.get(Self::MACHINE_TYPE).as_deref(), is_listed, repeated) {
            _ if listed.is_empty() => "A cluster needs a control plane.".into(),
            (.., Some((_, repeated))) => format!("{repeated} is listed twice."),
            (Some("controlplane"), Some(false), _) => {
                "A control plane's own `node` must be listed.".into()
            }
            (Some("worker"), Some(true), _) => "A worker's `node` must not be listed.".into(),
            _ => return,
        };
        cx.report(Diagnostic::invalid(fault).at(Self::CONTROL_PLANE_NODES));
    }

    async fn plan(plan: &mut Plan<Self>, talos: Option<&Talos>, cx: &Context) -> Result<()> {
        plan::refine(plan, talos, cx).await
    }

    fn plan_destroy(&self, talos: &Talos, cx: &Context) -> Result<()> {
        if self.is_ours() {
            cx.report(preview::will_be_wiped(&self.node));
        }
        self.record_intent(NodeIntent::Destroy, self.allow_cluster_rebuild, talos, cx)
    }

    async fn create(self, talos: &Talos, cx: &Context) -> Result<Self> {
        self.converge(Task::Create, talos, cx).await
    }

    async fn read(mut self, talos: &Talos, cx: &Context) -> Result<Option<Self>> {
        if !self.is_ours() {
            return Ok(Some(self));
        }
        let access = self.access(talos, self.machine_uuid.clone())?;
        talos.refreshes(&access.cluster);
        match self.refresh(&access.route, cx).await {
            Ok(sighting) => {
                if let Some(problem) = self.problem(&sighting, talos, cx).await {
                    let summary = format!("Node {} is not healthy", self.node);
                    cx.report(Diagnostic::warning(summary, problem));
                }
            }
            Err(error) => cx.report(not_refreshed(&self.node, error)),
        }
        let has_run = self.running_kubernetes_version.is_some();
        if has_run {
            record_joined(cx);
        }
        if has_run && !self.is(MAINTENANCE) && !self.is(NOT_JOINED) {
            self.record_intent(NodeIntent::Exists, false, talos, cx)?;
        }
        Ok(Some(self))
    }

    async fn update(self, prior: Self, talos: &Talos, cx: &Context) -> Result<Self> {
        // The plan leaves the status known when only settings of the provider's own change.
        if self.status.is_some() {
            return Ok(self);
        }
        self.converge(Task::Update { prior: &prior }, talos, cx).await
    }

    async fn delete(self, talos: &Talos, cx: &Context) -> Result<()> {
        if !self.is_ours() {
            let detail = "It was imported and never applied, so it was only forgotten.";
            cx.report(Diagnostic::warning(format!("Node {} was not reset", self.node), detail));
            return Ok(());
        }
        let (secrets, Access { route, cluster }) =
            (self.secrets(talos)?, self.access(talos, self.machine_uuid.clone())?);
        if let Err(error) = self.check_address(&route).await {
            cx.report(Diagnostic::warning(format!("Node {} was not reset", self.node), error));
            return Ok(());
        }
        let job = self.job(&Task::Delete, &route, &secrets, cx)?;
        let address = job.address.clone();
        conclude(&slipway_membership::run_job(&cluster, job).await, Verb::Remove, &self.node, cx)?;
        if self.role() == NodeRole::ControlPlane {
            cluster.forecast.no_longer_exists(&address);
        }
        Ok(())
    }

    async fn import(node: &str, _: &Talos, _: &Context) -> Result<Self> {
        Self::stranger(node).map_err(|error| error.advise("The ID is the node's address."))
    }

    fn move_from(stored: &Stored<'_>) -> Option<Result<Self>> {
        let moved = |from: Apply| {
            let version =
                from.applied().and_then(|config| config.kubernetes_version()?.parse().ok());
            Ok(Self { kubernetes_version: version.map(Parsed), ..Self::stranger(&from.node)? })
        };
        (stored.type_name == "talos_machine_configuration_apply")
            .then(|| stored.decode().and_then(moved))
    }
}
