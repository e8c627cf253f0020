//! `talos_machine_config`, a front for [`TalosNode`].

mod convert;
mod model;
mod plan;

use std::time::Duration;

use slipway_membership::NodeIntent;
use slipway_node_resource::{NEVER_JOINED, Verb, conclude, plan_token, record_joined};
use slipway_plugin::{
    Context, Diagnostic, Parsed, Partial, Plan, Resource, Result, Stored, async_trait,
};
use slipway_talos::TalosNodeStatus::{Joined, Maintenance, NotJoined, Unfinished};
use slipway_talos::{TalosApplied, TalosNode, TalosNotice, TalosRemoval};

pub(crate) use self::model::NodeConfig;
use self::model::NodeType;
use crate::apply::Apply;
use crate::arguments::address;
use crate::notices::diagnostic;
use crate::provider::Talos;

const USUAL_TIMEOUT: Duration = Duration::from_secs(20 * 60);

impl NodeConfig {
    /// Reports how a create or an update ended.
    fn conclude(&self, applied: &TalosApplied, verb: Verb, cx: &Context) -> Result<()> {
        if applied.was_interrupted {
            cx.remember(NEVER_JOINED, &true);
        }
        conclude(&applied.outcome, verb, &self.node, cx)?;
        applied.rename.clone().map_err(diagnostic)?;
        if !applied.outcome.deferred {
            record_joined(cx);
        }
        Ok(())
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
        let fault = match (config.get(Self::MACHINE_TYPE), is_listed, repeated) {
            _ if listed.is_empty() => "A cluster needs a control plane.".into(),
            (.., Some((_, repeated))) => format!("{repeated} is listed twice."),
            (Some(NodeType::ControlPlane), Some(false), _) => {
                "A control plane's own `node` must be listed.".into()
            }
            (Some(NodeType::Worker), Some(true), _) => {
                "A worker's `node` must not be listed.".into()
            }
            _ => return,
        };
        cx.report(Diagnostic::invalid(fault).at(Self::CONTROL_PLANE_NODES));
    }

    async fn plan(plan: &mut Plan<Self>, talos: Option<&Talos>, cx: &Context) -> Result<()> {
        plan::refine(plan, talos, cx).await
    }

    fn plan_destroy(&self, talos: &Talos, cx: &Context) -> Result<()> {
        if !self.is_imported() {
            cx.report(diagnostic(TalosNotice::will_be_wiped(&self.node)));
        }
        self.record_intent(NodeIntent::Destroy, self.allow_cluster_rebuild, talos, cx)
    }

    async fn create(self, talos: &Talos, cx: &Context) -> Result<Self> {
        let (secrets, spec) = (&self.secrets(talos)?, &self.spec()?);
        let node = TalosNode { session: &talos.session, spec, secrets };
        let limit = self.timeouts.as_ref().and_then(|it| it.create).unwrap_or(USUAL_TIMEOUT);
        let applied = node.create(&cx.deadline(limit)).await.map_err(diagnostic)?;
        let result = self.conclude(&applied, Verb::Create, cx);
        let created = self.with_state(applied.state, cx);
        // A node that we did not install must not be tainted: the next apply would wipe it.
        if result.is_err() && applied.outcome.installed {
            cx.checkpoint(&created);
        }
        result.map(|()| created)
    }

    async fn read(self, talos: &Talos, cx: &Context) -> Result<Option<Self>> {
        if self.is_imported() {
            return Ok(Some(self));
        }
        let (secrets, spec, mut state) = (&self.secrets(talos)?, &self.spec()?, self.state(cx));
        let node = TalosNode { session: &talos.session, spec, secrets };
        let access = node.access(&state).map_err(diagnostic)?;
        talos.refreshes(&access.cluster);
        match node.refresh(&access.route, &mut state).await {
            Ok(None) => {}
            Ok(Some(problem)) => {
                let summary = format!("Node {} is not healthy", self.node);
                cx.report(Diagnostic::warning(summary, problem));
            }
            Err(error) => cx.keep_state(format!("Node {}", self.node), "the node", error),
        }
        let has_run = state.kubernetes_version.is_some();
        if has_run {
            record_joined(cx);
        }
        if has_run && !state.is(Maintenance) && !state.is(NotJoined) {
            self.record_intent(NodeIntent::Exists, false, talos, cx)?;
        }
        Ok(Some(self.with_state(state, cx)))
    }

    async fn update(self, prior: Self, talos: &Talos, cx: &Context) -> Result<Self> {
        // The plan leaves the status known when only settings of the provider's own change.
        if self.status.is_some() {
            return Ok(self);
        }
        let (secrets, spec) = (&self.secrets(talos)?, &self.spec()?);
        let node = TalosNode { session: &talos.session, spec, secrets };
        let before = prior.as_prior(talos, cx)?;
        let limit = self.timeouts.as_ref().and_then(|it| it.update).unwrap_or(USUAL_TIMEOUT);
        let applied = node.update(&before, &cx.deadline(limit)).await.map_err(diagnostic)?;
        let result = self.conclude(&applied, Verb::Update, cx);
        if result.is_err() && before.state.is(Joined) {
            cx.checkpoint(&Self { status: Some(Parsed(Unfinished)), ..prior });
        }
        result.map(|()| self.with_state(applied.state, cx))
    }

    async fn delete(self, talos: &Talos, cx: &Context) -> Result<()> {
        let not_reset = format!("Node {} was not reset", self.node);
        if self.is_imported() {
            let detail = "It was imported and never applied, so it was only forgotten.";
            cx.report(Diagnostic::warning(not_reset, detail));
            return Ok(());
        }
        let (secrets, spec) = (&self.secrets(talos)?, &self.spec()?);
        let node = TalosNode { session: &talos.session, spec, secrets };
        let limit = self.timeouts.as_ref().and_then(|it| it.delete).unwrap_or(USUAL_TIMEOUT);
        let removal = node.remove(&self.state(cx), plan_token(cx), &cx.deadline(limit)).await;
        match removal.map_err(diagnostic)? {
            TalosRemoval::Ran(outcome) => conclude(&outcome, Verb::Remove, &self.node, cx)?,
            TalosRemoval::OtherMachine(why) => cx.report(Diagnostic::warning(not_reset, why)),
        }
        Ok(())
    }

    async fn import(node: &str, _: &Talos, _: &Context) -> Result<Self> {
        Self::imported(node).map_err(|error| error.advise("The ID is the node's address."))
    }

    fn move_from(stored: &Stored<'_>) -> Option<Result<Self>> {
        let moved = |from: Apply| {
            let version =
                from.applied().and_then(|config| config.kubernetes_version()?.parse().ok());
            Ok(Self { kubernetes_version: version.map(Parsed), ..Self::imported(&from.node)? })
        };
        (stored.type_name == "talos_machine_configuration_apply")
            .then(|| stored.decode().and_then(moved))
    }
}
