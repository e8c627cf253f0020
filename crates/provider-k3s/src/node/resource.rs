//! The lifecycle of both types.

use std::time::Duration;

use slipway_k3s::NodeRemoval;
use slipway_membership::{Consent, NodeProposal};
use slipway_node_resource::{self as node_resource, Removal, Verb, conclude};
use slipway_plugin::{
    Context, Diagnostic, Partial, Path, Plan, Resource, Result, Stored, async_trait,
};

use super::diagnostics::{job_not_started, never_applied, warn_of_failed_refresh};
use super::model::{Agent, NEVER_JOINED, Server};
use super::plan::{PlanAction, Proposal, plan_in_cluster};
use crate::checks;
use crate::handle::Handle;
use crate::provider::{K3s, failed};
use crate::ssh::Ssh;

const USUAL_LIMIT: Duration = Duration::from_secs(20 * 60);
const PROBE_LIMIT: Duration = Duration::from_secs(30);

/// Where the private state of earlier releases says so.
const NEVER_JOINED_BEFORE: &str = "never_joined";
const DEFERRED: &str = "its change was left to another node";

macro_rules! resource {
    ($model:ident) => {
        impl $model {
            fn proposal(plan: &Plan<Self>, cx: &Context) -> Result<Proposal> {
                let (planned, so_far) = (plan.planned(), plan.planned_so_far());
                let spec = so_far.as_ref().map(Self::spec).transpose();
                let handle = planned.nested(Self::CLUSTER);
                Ok(Proposal {
                    role: Self::ROLE,
                    spec: spec.map_err(|it| Diagnostic::invalid(it.detail).at(Self::CLUSTER))?,
                    prior: plan.prior().map(|it| it.as_prior(cx)).transpose()?,
                    prior_machine_id: plan.prior().and_then(|it| it.machine_id.clone()),
                    machine_id: planned.get(Self::MACHINE_ID),
                    cluster_id: handle.first().and_then(|it| it.get(Handle::ID)?.known()),
                    name: planned.get(Self::NAME),
                    is_placed: planned.get(Self::SSH).is_some()
                        && Self::has_known_address(&planned),
                    version: planned.value(Self::VERSION).map(|it| it.0),
                    channel: planned.get(Self::CHANNEL),
                    is_wholly_known: plan.config().known().is_some(),
                    is_config_known: planned.get(Self::CONFIG).is_some(),
                    is_handle_unknown: handle.is_empty(),
                    has_servers: so_far.is_some_and(|it| it.cluster.servers.is_some()),
                    is_replacement: plan.is_replacement(),
                    permissions: Self::permissions(&planned),
                    follows_new_channel: plan.may_change(Self::CHANNEL)
                        && !plan.config().is_set(Self::VERSION),
                    settings_may_change: plan.may_change(Self::CONFIG)
                        || plan.may_change(Self::REGISTRIES)
                        || plan.may_change(Self::ENVIRONMENT)
                        || plan.may_change(Self::PROXY),
                })
            }
        }

        #[async_trait]
        impl Resource for $model {
            type Provider = K3s;

            fn validate(config: &Partial<'_, Self>, cx: &Context) {
                let extra_keys = config.get(Self::EXTRA_CONFIG_KEYS);
                checks::config(config.value(Self::CONFIG), extra_keys, Self::ROLE.into(), cx);
                if let Some((settings, name)) =
                    config.value(Self::CONFIG).zip(config.get(Self::NAME))
                    && let Err(error) = settings.check_node_name(&name)
                {
                    cx.report(Diagnostic::invalid(error).at(Self::CONFIG));
                }
                if config.value(Self::VERSION).is_some() && config.value(Self::CHANNEL).is_some() {
                    let error = Diagnostic::invalid("Set either `version` or `channel`.");
                    cx.report(error.at(Self::CHANNEL));
                }
            }

            fn opened(&self, k3s: &K3s) {
                if let Ok(spec) = self.spec() {
                    k3s.engine.clusters.get(&spec.handle.id).meet(&spec.record(self.has_joined()));
                }
            }

            async fn plan(plan: &mut Plan<Self>, k3s: Option<&K3s>, cx: &Context) -> Result<()> {
                match Self::proposal(plan, cx)?.judge(k3s, cx).await? {
                    PlanAction::Create => {}
                    PlanAction::Replace { is_other_machine, is_other_cluster } => {
                        if is_other_machine {
                            plan.replace(Self::MACHINE_ID);
                        }
                        if is_other_cluster {
                            plan.replace(Path::from(Self::CLUSTER).attribute("id"));
                        }
                    }
                    PlanAction::Update { is_version_open, may_restart } => {
                        if is_version_open {
                            plan.set_unknown(Self::VERSION);
                        }
                        plan.set(Self::DRIFT, &Some(Vec::new()));
                        if plan.may_change(Self::SSH) {
                            plan.set_unknown(Self::HOST_KEY);
                            plan.set_unknown(Self::BASTION_HOST_KEY);
                        }
                        // The change of an agent may be left to another.
                        if may_restart && Self::ROLE == slipway_k3s::K3sRole::Agent {
                            plan.set_unknown(Self::DRIFT);
                        }
                        let expiry = plan.prior().and_then(|it| it.certificates_expire_at.as_ref());
                        if may_restart || (plan.is_update() && expiry.is_none()) {
                            plan.set_unknown(Self::CERTIFICATES_EXPIRE_AT);
                        }
                    }
                }
                Ok(())
            }

            async fn plan_destroy(&self, k3s: &K3s, cx: &Context) -> Result<()> {
                let prior = self.as_prior(cx)?;
                let Some(spec) = &prior.spec else { return Ok(()) };
                let proposal = NodeProposal::Destroy { prior: &spec.record(prior.has_joined) };
                plan_in_cluster(
                    &spec.handle.id,
                    proposal,
                    Some(spec),
                    prior.host_keys.clone(),
                    k3s,
                    cx,
                )
                .await
            }

            async fn create(mut self, k3s: &K3s, cx: &Context) -> Result<Self> {
                let limit = self.timeouts.as_ref().and_then(|it| it.create);
                let (spec, deadline) = (self.spec()?, cx.deadline(limit.unwrap_or(USUAL_LIMIT)));
                let work = async {
                    let node = k3s.engine.create(&spec, &deadline.renewed()).await;
                    node.map_err(|error| job_not_started(Verb::Create, &self.name, error))
                };
                let (cluster, record) =
                    (k3s.engine.clusters.get(&spec.handle.id), spec.record(false));
                let node = node_resource::create(&cluster, &record, &deadline, work, cx).await?;
                self.record_applied(&node);
                self.remember_config(cx);
                let is_done = node.outcome.result.is_ok() && !node.outcome.deferred;
                self.drift = Some(Vec::from_iter((!is_done).then(|| NEVER_JOINED.into())));
                if node.outcome.result.is_err() && node.outcome.installed {
                    cx.checkpoint(&self);
                }
                conclude(&node.outcome, Verb::Create, &self.name, cx)?;
                Ok(self)
            }

            async fn read(mut self, k3s: &K3s, cx: &Context) -> Result<Option<Self>> {
                if cx.recall(NEVER_JOINED_BEFORE) == Some(true) {
                    cx.remember(NEVER_JOINED_BEFORE, &false);
                    self.drift.get_or_insert_default().push(NEVER_JOINED.into());
                }
                let prior = self.as_prior(cx)?;
                let Some(spec) = &prior.spec else { return Ok(Some(self)) };
                match k3s.engine.refresh(spec, &prior.host_keys, &cx.deadline(PROBE_LIMIT)).await {
                    Ok(found) => self.record_refreshed(found, cx),
                    Err(error) => warn_of_failed_refresh(&self.name, &error, cx),
                }
                self.opened(k3s);
                Ok(Some(self))
            }

            async fn update(mut self, prior: Self, k3s: &K3s, cx: &Context) -> Result<Self> {
                let limit = self.timeouts.as_ref().and_then(|it| it.update);
                let deadline = cx.deadline(limit.unwrap_or(USUAL_LIMIT));
                let (spec, prior) = (self.spec()?, prior.as_prior(cx)?);
                let read_expiry = self.certificates_expire_at.is_none();
                let work = async {
                    let node = k3s.engine.update(&spec, &prior, read_expiry, &deadline).await;
                    node.map_err(|error| job_not_started(Verb::Update, &self.name, error))
                };
                let before = prior.spec.as_ref().unwrap_or(&spec);
                let [before, record] = [before, &spec].map(|it| it.record(prior.has_joined));
                let consent = Consent {
                    may_rebuild: spec.role.allows_cluster_rebuild(),
                    ..Consent::default()
                };
                let cluster = k3s.engine.clusters.get(&spec.handle.id);
                let node =
                    node_resource::update(&cluster, [&before, &record], &consent, work).await?;
                if let Some(node) = &node {
                    conclude(&node.outcome, Verb::Update, &self.name, cx)?;
                    self.record_applied(node);
                }
                self.remember_config(cx);
                let is_deferred = node.is_some_and(|node| node.outcome.deferred);
                self.drift.get_or_insert(Vec::from_iter(is_deferred.then(|| DEFERRED.into())));
                Ok(self)
            }

            async fn delete(self, k3s: &K3s, cx: &Context) -> Result<()> {
                let limit = self.timeouts.as_ref().and_then(|it| it.delete);
                let (prior, deadline) =
                    (self.as_prior(cx)?, cx.deadline(limit.unwrap_or(USUAL_LIMIT)));
                let spec = prior.spec.as_ref().ok_or_else(|| never_applied(&self.name))?;
                let names = [spec.address().as_str(), &self.name];
                let Removal { plan, is_forced, snapshot_folder } =
                    Removal::new(self.force_removal, self.snapshot_directory(), &names, cx);
                let work = async {
                    let removal = NodeRemoval { plan, is_forced, snapshot_folder };
                    let outcome =
                        k3s.engine.remove(spec, &prior, removal, &deadline.renewed()).await;
                    outcome.map(Some).map_err(|it| job_not_started(Verb::Remove, &self.name, it))
                };
                let (cluster, record) =
                    (k3s.engine.clusters.get(&spec.handle.id), spec.record(prior.has_joined));
                node_resource::remove(&cluster, &record, &self.name, &deadline, work, cx).await
            }

            async fn import(id: &str, k3s: &K3s, cx: &Context) -> Result<Self> {
                let (ssh, role) = (Ssh::from_import_id(id)?, Self::ROLE);
                let (summary, deadline) =
                    (format!("Cannot import {}", ssh.host), cx.deadline(PROBE_LIMIT));
                let found = k3s.engine.import_node(&(&ssh).into(), role, &deadline).await;
                let found = found.map_err(failed(&summary))?.ok_or_else(|| {
                    Diagnostic::error(
                        summary,
                        format!(
                            "The host has no k3s {role} service. Check the address, and that the \
                             resource type matches the role of the host."
                        ),
                    )
                })?;
                Self::imported(&ssh, found, cx)
            }

            fn upgrade(stored: &Stored<'_>) -> Result<Self> {
                stored.decode().map_err(|error| {
                    error.advise(
                        "If another provider wrote this state, remove the resource with `state \
                         rm` and import the host.",
                    )
                })
            }
        }
    };
}

resource!(Server);
resource!(Agent);
