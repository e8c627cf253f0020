//! The lifecycle of both types.

use std::time::Duration;

use slipway_membership::NodeIntent;
use slipway_node_resource::{NEVER_JOINED, Verb, conclude, plan_token, record_joined};
use slipway_plugin::{
    Context, Diagnostic, Partial, Path, Plan, Resource, Result, Stored, async_trait,
};

use super::diagnostics::{job_not_started, never_applied, warn_of_failed_refresh};
use super::model::{Agent, Server};
use super::plan::{PlanAction, Proposal, record_intent};
use crate::checks;
use crate::handle::Handle;
use crate::provider::{K3s, failed};
use crate::ssh::Ssh;

const USUAL_LIMIT: Duration = Duration::from_secs(20 * 60);
const PROBE_LIMIT: Duration = Duration::from_secs(30);

macro_rules! resource {
    ($model:ident) => {
        impl $model {
            fn proposal(plan: &Plan<Self>, cx: &Context) -> Result<Proposal> {
                let (planned, so_far) = (plan.planned(), plan.planned_so_far());
                let spec = so_far.as_ref().map(Self::spec).transpose();
                let (handle, ssh) = (planned.nested(Self::CLUSTER), planned.nested(Self::SSH));
                Ok(Proposal {
                    role: Self::ROLE,
                    spec: spec.map_err(|it| Diagnostic::invalid(it.detail).at(Self::CLUSTER))?,
                    prior: plan.prior().map(|it| it.as_prior(cx)).transpose()?,
                    prior_machine_id: plan.prior().and_then(|it| it.machine_id.clone()),
                    machine_id: planned.get(Self::MACHINE_ID),
                    cluster_id: handle.first().and_then(|it| it.get(Handle::ID)?.known()),
                    name: planned.get(Self::NAME),
                    host: ssh.first().and_then(|it| it.get(Ssh::HOST)).map(|it| it.0),
                    version: planned.value(Self::VERSION).map(|it| it.0),
                    channel: planned.get(Self::CHANNEL),
                    is_wholly_known: plan.config().known().is_some(),
                    is_handle_unknown: handle.is_empty(),
                    has_servers: so_far.is_some_and(|it| it.cluster.servers.is_some()),
                    is_replacement: plan.is_replacement(),
                    may_rebuild: Self::may_rebuild(&planned),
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
                if config.value(Self::VERSION).is_some() && config.value(Self::CHANNEL).is_some() {
                    let error = Diagnostic::invalid("Set either `version` or `channel`.");
                    cx.report(error.at(Self::CHANNEL));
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
                        let expiry = plan.prior().and_then(|it| it.certificates_expire_at.as_ref());
                        if may_restart || (plan.is_update() && expiry.is_none()) {
                            plan.set_unknown(Self::CERTIFICATES_EXPIRE_AT);
                        }
                    }
                }
                Ok(())
            }

            fn plan_destroy(&self, k3s: &K3s, cx: &Context) -> Result<()> {
                let Some(spec) = self.as_prior(cx)?.spec else { return Ok(()) };
                record_intent(&spec, NodeIntent::Destroy, spec.role.allows_cluster_rebuild(), k3s, cx)
            }

            async fn create(mut self, k3s: &K3s, cx: &Context) -> Result<Self> {
                let limit = self.timeouts.as_ref().and_then(|it| it.create);
                let deadline = cx.deadline(limit.unwrap_or(USUAL_LIMIT));
                let node = k3s.engine.create(&self.spec()?, &deadline).await;
                let node = node.map_err(|error| job_not_started(Verb::Create, &self.name, error))?;
                self.record_applied(&node);
                self.drift = Some(Vec::new());
                if node.outcome.result.is_err() && node.outcome.installed {
                    cx.remember(NEVER_JOINED, &true);
                    cx.checkpoint(&self);
                }
                conclude(&node.outcome, Verb::Create, &self.name, cx)?;
                Ok(self)
            }

            async fn read(mut self, k3s: &K3s, cx: &Context) -> Result<Option<Self>> {
                let prior = self.as_prior(cx)?;
                let Some(spec) = &prior.spec else { return Ok(Some(self)) };
                if prior.has_joined {
                    record_intent(spec, NodeIntent::Exists, spec.role.allows_cluster_rebuild(), k3s, cx)?;
                }
                match k3s.engine.refresh(spec, &prior.host_keys, &cx.deadline(PROBE_LIMIT)).await {
                    Ok(found) => self.record_refreshed(found),
                    Err(error) => warn_of_failed_refresh(&self.name, &error, cx),
                }
                Ok(Some(self))
            }

            async fn update(mut self, prior: Self, k3s: &K3s, cx: &Context) -> Result<Self> {
                let limit = self.timeouts.as_ref().and_then(|it| it.update);
                let deadline = cx.deadline(limit.unwrap_or(USUAL_LIMIT));
                let (spec, prior) = (self.spec()?, prior.as_prior(cx)?);
                let read_expiry = self.certificates_expire_at.is_none();
                let node = k3s.engine.update(&spec, &prior, read_expiry, &deadline).await;
                if let Some(node) = node.map_err(|it| job_not_started(Verb::Update, &self.name, it))? {
                    conclude(&node.outcome, Verb::Update, &self.name, cx)?;
                    record_joined(cx);
                    self.record_applied(&node);
                }
                Ok(self)
            }

            async fn delete(self, k3s: &K3s, cx: &Context) -> Result<()> {
                let limit = self.timeouts.as_ref().and_then(|it| it.delete);
                let deadline = cx.deadline(limit.unwrap_or(USUAL_LIMIT));
                let prior = self.as_prior(cx)?;
                let spec = prior.spec.ok_or_else(|| never_applied(&self.name))?;
                let outcome =
                    k3s.engine.remove(&spec, prior.host_keys, plan_token(cx), &deadline).await;
                let outcome = outcome.map_err(|it| job_not_started(Verb::Remove, &self.name, it))?;
                conclude(&outcome, Verb::Remove, &self.name, cx)
            }

            async fn import(id: &str, k3s: &K3s, cx: &Context) -> Result<Self> {
                let (ssh, role) = (Ssh::from_import_id(id)?, Self::ROLE);
                let (summary, deadline) =
                    (format!("Cannot import {}", ssh.host), cx.deadline(PROBE_LIMIT));
                let found = k3s.engine.import_node(&(&ssh).into(), role, &deadline).await;
                let found = found.map_err(failed(&summary))?.ok_or_else(|| {
                    Diagnostic::error(summary, format!("It has no service of a k3s {role}."))
                })?;
                Self::imported(&ssh, found)
            }

            fn upgrade(stored: &Stored<'_>) -> Result<Self> {
                stored.decode().map_err(|error| {
                    error.advise(
                        "If another provider wrote it, take it out of the state and import the host.",
                    )
                })
            }
        }
    };
}

resource!(Server);
resource!(Agent);
