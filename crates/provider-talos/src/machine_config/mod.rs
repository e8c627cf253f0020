//! `talos_machine_config`, a front for [`TalosNode`].

mod convert;
mod model;
mod plan;

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use slipway_membership::NodeProposal;
use slipway_node_resource::{self as node_resource, Removal, Verb, conclude};
use slipway_plugin::{
    Context, Diagnostic, Parsed, Partial, Plan, Resource, Result, Stored, async_trait,
};
use slipway_talos::TalosNodeStatus::{Joined, Unfinished};
use slipway_talos::{
    CONFIG_WITHHELD, TalosNode, TalosNodeSpec, TalosNotice, TalosRemoval, node_label,
};

pub(crate) use self::model::NodeConfig;
use self::model::NodeType;
use crate::apply::Apply;
use crate::arguments::address;
use crate::notices::{diagnostic, keep_state};
use crate::patch_files::remember_files;
use crate::provider::Talos;

const USUAL_TIMEOUT: Duration = Duration::from_secs(20 * 60);

/// Adds the way out that only this resource has.
fn advise(error: Diagnostic) -> Diagnostic {
    if !error.detail.contains(CONFIG_WITHHELD) {
        return error;
    }
    error.advise(
        "The expected UUID comes from `machine_id`. If that is not meant to be the machine's \
         SMBIOS UUID, set `verify_machine_id = false`.",
    )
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
            _ if listed.is_empty() => "List the address of at least one control plane.".into(),
            (.., Some((_, repeated))) => format!("{repeated} is listed twice."),
            (Some(NodeType::ControlPlane), Some(false), _) => {
                "This node is a control plane, so its own `node` must be listed here.".into()
            }
            (Some(NodeType::Worker), Some(true), _) => {
                "This node is a worker, so its `node` must not be listed here.".into()
            }
            _ => return,
        };
        cx.report(Diagnostic::invalid(fault).at(Self::CONTROL_PLANE_NODES));
    }

    fn opened(&self, talos: &Talos) {
        if let (false, Ok(cluster), Ok(record)) =
            (self.is_imported(), self.cluster(talos), self.record())
        {
            cluster.meet(&record);
        }
    }

    async fn plan(plan: &mut Plan<Self>, talos: Option<&Talos>, cx: &Context) -> Result<()> {
        plan::refine(plan, talos, cx).await
    }

    async fn plan_destroy(&self, talos: &Talos, cx: &Context) -> Result<()> {
        if self.is_imported() {
            return Ok(());
        }
        cx.report(diagnostic(TalosNotice::will_be_wiped(&self.label())));
        let (cluster, proposal) =
            (self.cluster(talos)?, NodeProposal::Destroy { prior: &self.record()? });
        node_resource::plan(&cluster, proposal, self.survey(talos, cx), cx).await
    }

    async fn create(self, talos: &Talos, cx: &Context) -> Result<Self> {
        let (secrets, spec) = (&self.secrets(talos)?, &self.spec()?);
        let node = TalosNode { session: &talos.session, spec, secrets };
        let limit = self.timeouts.as_ref().and_then(|it| it.create).unwrap_or(USUAL_TIMEOUT);
        let (cluster, record, deadline) =
            (self.cluster(talos)?, self.record()?, cx.deadline(limit));
        let work = async { node.create(&deadline).await.map_err(diagnostic) };
        let applied = node_resource::create(&cluster, &record, &deadline, work, cx).await?;
        let created = self.with_state(applied.state, cx);
        let result = conclude(&applied.outcome, Verb::Create, &created.label(), cx).map_err(advise);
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
        remember_files(&self.config_patches, self.machine_secrets.is_some(), cx);
        let (secrets, spec, mut state) = (&self.secrets(talos)?, &self.spec()?, self.state(cx));
        let node = TalosNode { session: &talos.session, spec, secrets };
        let access = node.access(&state).map_err(diagnostic)?;
        talos.has_refreshed.store(true, Relaxed);
        match node.refresh(&access.route, &mut state).await {
            Ok(None) => {}
            Ok(Some(problem)) => {
                let summary = format!("Node {} is not healthy", self.label());
                cx.report(Diagnostic::warning(summary, problem));
            }
            Err(error) => keep_state(&self.label(), &error, cx),
        }
        let refreshed = self.with_state(state, cx);
        refreshed.opened(talos);
        Ok(Some(refreshed))
    }

    async fn update(self, prior: Self, talos: &Talos, cx: &Context) -> Result<Self> {
        let (secrets, spec) = (&self.secrets(talos)?, &self.spec()?);
        let node = TalosNode { session: &talos.session, spec, secrets };
        let before = prior.as_prior(talos, cx)?;
        let limit = self.timeouts.as_ref().and_then(|it| it.update).unwrap_or(USUAL_TIMEOUT);
        let work = async {
            // The plan leaves the status known when only settings of the provider's own change.
            if self.status.is_some() {
                return Ok(None);
            }
            node.update(&before, &cx.deadline(limit)).await.map(Some).map_err(diagnostic)
        };
        let (cluster, records) = (self.cluster(talos)?, [&prior.record()?, &self.record()?]);
        let Some(applied) = node_resource::update(&cluster, records, &self.consent(), work).await?
        else {
            return Ok(self);
        };
        let label = node_label(prior.known_name().or(self.known_name()), &self.node);
        let result = conclude(&applied.outcome, Verb::Update, &label, cx).map_err(advise);
        if result.is_err() && before.state.is(Joined) {
            cx.checkpoint(&Self { status: Some(Parsed(Unfinished)), ..prior });
        }
        result.map(|()| self.with_state(applied.state, cx))
    }

    async fn delete(self, talos: &Talos, cx: &Context) -> Result<()> {
        let label = self.label();
        let not_reset = format!("Node {label} was not reset");
        if self.is_imported() {
            let detail = "The node was imported and never applied, so it was only removed from \
                          the state. It still runs as part of its cluster.";
            cx.report(Diagnostic::warning(not_reset, detail));
            return Ok(());
        }
        let names = [&self.node, self.node_name.as_ref().unwrap_or(&self.node)].map(String::as_str);
        let Removal { plan, is_forced, snapshot_folder } =
            Removal::new(self.force_removal, &self.snapshot_directory, &names, cx);
        let (secrets, spec) =
            (&self.secrets(talos)?, &TalosNodeSpec { snapshot_folder, ..self.spec()? });
        let node = TalosNode { session: &talos.session, spec, secrets };
        let limit = self.timeouts.as_ref().and_then(|it| it.delete).unwrap_or(USUAL_TIMEOUT);
        let (prior, deadline) = (self.as_prior(talos, cx)?, cx.deadline(limit));
        let work = async {
            Ok(match node.remove(&prior, plan, is_forced, &deadline).await.map_err(diagnostic)? {
                TalosRemoval::Ran(outcome) => Some(outcome),
                TalosRemoval::OtherMachine(why) => {
                    cx.report(Diagnostic::warning(not_reset, why));
                    None
                }
            })
        };
        let (cluster, record) = (self.cluster(talos)?, self.record()?);
        node_resource::remove(&cluster, &record, &label, &deadline, work, cx).await
    }

    async fn import(node: &str, _: &Talos, _: &Context) -> Result<Self> {
        Self::imported(node).map_err(|error| {
            error.advise("The import ID is the node's address, such as 192.0.2.11.")
        })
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
