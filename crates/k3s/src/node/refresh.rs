//! Compares a host and its Node with what was applied.

use std::time::{Duration, SystemTime};

use slipway_api::Result;
use slipway_wait::Deadline;

use super::{HostFacts, K3sEngine, K3sNodeSpec};
use crate::api::Api;
use crate::{HostKeys, NodeObject};

/// The drift of a host that has lost k3s. States hold it.
pub const NOT_INSTALLED: &str = "k3s is not installed";

const LOGIN_LIMIT: Duration = Duration::from_secs(7);

pub struct RefreshedNode {
    /// What was applied, with the version, the config, the labels and the taints that were found.
    pub spec: K3sNodeSpec,
    pub host_keys: HostKeys,
    pub facts: HostFacts,
    /// What is amiss, other than what `spec` shows.
    pub drift: Vec<String>,
    /// `None` if the host does not hold this node, and `Some(None)` if it has no certificate yet.
    pub certificates_expire_at: Option<Option<SystemTime>>,
}

impl K3sEngine {
    /// Makes one short try to log in. The deadline starts again after that.
    pub async fn refresh(
        &self,
        applied: &K3sNodeSpec,
        recorded: &HostKeys,
        deadline: &Deadline,
    ) -> Result<RefreshedNode> {
        let (host, setup) = (self.host(&applied.ssh, recorded)?, applied.setup());
        host.log_in(&deadline.within(LOGIN_LIMIT)).await?;
        let (name, deadline) = (&applied.name, deadline.renewed());
        let object = async { Api::open(&host, &setup.cluster, &[]).await?.node(name).await };
        let (probe, object) =
            tokio::join!(host.compare(&setup, &deadline), deadline.race("its Node", object));
        let (probe, mut spec, host_keys) = (probe?, applied.clone(), host.keys());

        let absence = (!probe.has_service(setup.role)).then(|| NOT_INSTALLED.into());
        if let Some(why) = probe.why_foreign(setup.role, &setup.cluster).or(absence) {
            let (facts, drift) = (HostFacts::default(), vec![why]);
            return Ok(RefreshedNode {
                spec,
                host_keys,
                facts,
                drift,
                certificates_expire_at: None,
            });
        }
        let mut drift = probe.drift();
        if let Some(found) = probe.config().filter(|_| probe.is_managed()) {
            spec.config = found.masked(&setup.config);
        }
        let facts =
            HostFacts::of(&probe, object.iter().flatten().flatten().next(), &setup.cluster.config);
        match object {
            Ok(Ok(Some(object))) => {
                read_object(&mut spec, &object);
                drift.extend(
                    object.is_cordoned_by_us().then(|| "its Node was left cordoned".into()),
                );
            }
            Ok(Ok(None)) => drift.push("it has no Node in Kubernetes".into()),
            _ => tracing::info!("{name}: no API server answers, so its Node was not read"),
        }
        if probe.version() != spec.version {
            let binary = probe.version().map_or("missing".into(), |it| it.to_string());
            drift.push(format!(
                "the installed k3s binary is {binary}, which is not the running version"
            ));
        }
        let certificates_expire_at = Some(probe.certificates_expire());
        Ok(RefreshedNode { spec, host_keys, facts, drift, certificates_expire_at })
    }
}

/// Only the labels and taints that were applied are ours.
fn read_object(spec: &mut K3sNodeSpec, object: &NodeObject) {
    spec.version = object.version().or(spec.version);
    let labels = object.labels().into_iter();
    spec.labels = labels.filter(|(key, _)| spec.labels.contains_key(key)).collect();
    let taints = object.taints().into_iter();
    spec.taints = taints.filter(|it| spec.taints.iter().any(|own| own.same_slot(it))).collect();
}
