//! Reads a host into the state, at a refresh or an import.

use std::sync::Arc;
use std::time::Duration;

use slipway_k3s::{Config, Host, Probe, Registered, Role, Scope, Setup};
use slipway_membership::NodeIntent;
use slipway_plugin::{Context, Diagnostic, Model, Parsed, Result};

use super::Node;
use crate::handle::Handle;
use crate::ssh::Ssh;
use crate::{K3s, failed};
use slipway_node_resource::has_joined;

/// A refresh makes one short try.
const LOGIN_LIMIT: Duration = Duration::from_secs(7);
const LOOK_LIMIT: Duration = Duration::from_secs(30);

pub const AFTER_NEW_KEY: &str = "If the machine was made anew, give the node a new `machine_id`, or \
    plan with -replace. If only its key changed, set `host_key`. Otherwise someone may be \
    intercepting the connection.";

impl Node {
    pub(super) async fn refresh(mut self, k3s: &K3s, cx: &Context) -> Result<Self> {
        if self.cluster.is_placeholder() {
            return Ok(self);
        }
        if has_joined(cx) {
            self.record_intent(NodeIntent::Exists, k3s, cx)?;
        }
        let (host, setup) = (self.host(&self, k3s)?, self.setup()?);
        // Even a refused login only warns: the plan may be the one that mends or replaces it.
        if let Err(error) = self.look(&host, &setup, cx).await {
            let detail =
                format!("{error}.\n\nThe plan uses the last known state of {}.", self.name);
            cx.report(match error.is_unexpected_host_key() {
                true => {
                    Diagnostic::warning("A node has another SSH key", detail).advise(AFTER_NEW_KEY)
                }
                false => Diagnostic::warning("A node did not answer a refresh", detail),
            });
        }
        Ok(self)
    }

    async fn look(
        &mut self,
        host: &Arc<Host>,
        setup: &Setup,
        cx: &Context,
    ) -> slipway_k3s::Result<()> {
        host.log_in(&cx.deadline(LOGIN_LIMIT)).await?;
        let (name, deadline) = (self.name.clone(), cx.deadline(LOOK_LIMIT));
        let object =
            deadline.race("its Node", slipway_k3s::registered(host, &setup.cluster, &name));
        let (probe, object) = tokio::join!(host.compare(setup, &deadline), object);
        let probe = probe?;
        self.record_keys(host);
        let is_absent = !probe.has_service(self.role());
        let absence = is_absent.then(|| "k3s is not installed".into());
        if let Some(why) = probe.stranger(self.role(), &setup.cluster).or(absence) {
            self.drift = Some(vec![why]);
            return Ok(());
        }
        let mut drift = probe.drift();
        self.record_expiry(&probe);
        if let Some(found) =
            probe.config().filter(|found| probe.is_managed() && *found != setup.config)
        {
            self.config = Some(Parsed(found.masked(&setup.config)));
        }
        match object {
            Ok(Ok(Some(object))) => {
                self.read_node(&object);
                drift.extend(
                    object.is_cordoned_by_us().then(|| "its Node was left cordoned".into()),
                );
            }
            Ok(Ok(None)) => drift.push("it has no Node".into()),
            _ => tracing::info!("{name}: no API server answers, so its Node was not read"),
        }
        if probe.version() != self.version.map(|it| it.0) {
            let binary = probe.version().map_or("missing".into(), |it| it.to_string());
            drift.push(format!("the binary is {binary}, which is not what runs"));
        }
        self.drift = Some(drift);
        Ok(())
    }

    /// Only the labels and taints that the state names are this resource's.
    fn read_node(&mut self, object: &Registered) {
        self.version = object.version().map(Parsed).or(self.version);
        if let Some(labels) = &mut self.labels {
            let ours = object.labels().into_iter().filter(|(key, _)| labels.contains_key(key));
            *labels = ours.collect();
        }
        if let Some(taints) = &mut self.taints {
            let present = object.taints().into_iter();
            let ours = present.filter(|found| taints.0.iter().any(|own| own.same_slot(found)));
            taints.0 = ours.map(Parsed).collect();
        }
    }

    pub(super) async fn import(id: &str, role: Role, k3s: &K3s, cx: &Context) -> Result<Self> {
        let mut node = Self::from_fields([
            Self::CLUSTER.encode(&Handle::placeholder()),
            Self::NAME.encode(&String::new()),
            Self::SSH.encode(&Ssh::from_id(id)?),
            Self::IS_SERVER.encode(&(role == Role::Server)),
        ])?;
        let (host, summary) = (node.host(&node, k3s)?, format!("Cannot import {}", node.ssh.host));
        let probe = host.inspect(role, &cx.deadline(LOOK_LIMIT)).await.map_err(failed(&summary))?;
        if !probe.has_service(role) {
            return Err(Diagnostic::error(summary, format!("It has no service of a k3s {role}.")));
        }
        node.record_keys(&host);
        node.read_files(&probe);
        Ok(node)
    }

    fn read_files(&mut self, probe: &Probe) {
        let scope = if self.is_server { Scope::Server } else { Scope::Agent };
        let config = probe.config().unwrap_or_default().part_for(scope).masked(&Config::default());
        self.name = probe.node_name();
        self.version = probe.version().map(Parsed);
        self.config = Some(Parsed(config)).filter(|config| !config.is_empty());
        self.registries = probe.registries().map(Into::into);
        self.environment = Some(probe.environment()).filter(|variables| !variables.is_empty());
        self.drift = Some(probe.drift());
        self.record_expiry(probe);
    }
}
