//! What a plan says of a node, and what it refuses.

use slipway_k3s::{
    Disruption, K3sAddress, K3sDatastore, K3sNodeSpec, K3sRole, K3sVersion, NodeMismatch,
    PriorNode, RoleSpec,
};
use slipway_membership::NodeIntent;
use slipway_node_resource::Planned;
use slipway_plugin::{Context, Diagnostic, Path, Result};

use super::diagnostics::{unknown_channel, unsupported_upgrade};
use crate::provider::K3s;

/// A planned node of either role. The outer `Option` of a planned value is `None` if it is unknown.
pub struct Proposal {
    pub role: K3sRole,
    /// With each unknown argument unset, unless a required one is unknown.
    pub spec: Option<K3sNodeSpec>,
    pub prior: Option<PriorNode>,
    pub prior_machine_id: Option<String>,
    pub machine_id: Option<Option<String>>,
    pub cluster_id: Option<String>,
    pub name: Option<String>,
    pub host: Option<K3sAddress>,
    pub version: Option<K3sVersion>,
    pub channel: Option<Option<String>>,
    pub is_wholly_known: bool,
    /// Whether it is unknown as a whole.
    pub is_handle_unknown: bool,
    /// Whether the handle's servers are known.
    pub has_servers: bool,
    /// Whether the schema alone calls for one.
    pub is_replacement: bool,
    /// It is the new value that allows a rebuild.
    pub may_rebuild: bool,
    pub follows_new_channel: bool,
    /// Whether an argument that k3s reads only at its start may change.
    pub settings_may_change: bool,
}

pub enum PlanAction {
    Create,
    Replace { is_other_machine: bool, is_other_cluster: bool },
    Update { is_version_open: bool, may_restart: bool },
}

fn argument(name: &str) -> Path {
    Path::default().attribute(name)
}

impl Proposal {
    pub async fn judge(&self, k3s: Option<&K3s>, cx: &Context) -> Result<PlanAction> {
        self.check()?;
        let Some(prior) = &self.prior else {
            k3s.map(|k3s| self.record_create(k3s, cx)).transpose()?;
            self.check_skew(self.version, k3s)?;
            return Ok(PlanAction::Create);
        };
        let record_prior = |intent| match prior.spec.as_ref().zip(k3s) {
            Some((spec, k3s)) => record_intent(spec, intent, self.may_rebuild, k3s, cx),
            None => Ok(()),
        };
        let (is_other_machine, is_other_cluster) =
            (self.is_other_machine(), self.is_other_cluster(prior));
        if self.is_replacement || is_other_machine || is_other_cluster {
            record_prior(NodeIntent::Replace)?;
            return Ok(PlanAction::Replace { is_other_machine, is_other_cluster });
        }

        // An import says nothing of the channel, and is no reason to upgrade.
        let is_version_open =
            self.follows_new_channel && self.channel != Some(None) && prior.spec.is_some();
        let version = match () {
            _ if is_version_open => self.look_up_channel(k3s).await?,
            _ if self.follows_new_channel => prior.version,
            _ => self.version,
        };
        if let Some((from, to)) = prior.version.zip(version) {
            self.check_upgrade(from, to, cx)?;
        }
        let may_restart = self.warn_of_disruption(prior, version, cx);
        record_prior(if may_restart { NodeIntent::Change } else { NodeIntent::Keep })?;
        self.check_skew(version, k3s)?;
        Ok(PlanAction::Update { is_version_open, may_restart })
    }

    fn check(&self) -> Result<()> {
        let Some(spec) = &self.spec else { return Ok(()) };
        match spec.check() {
            Ok(()) => Ok(()),
            Err(NodeMismatch::Config(why)) => Err(Diagnostic::invalid(why).at(argument("config"))),
            // While the address is unknown, `ssh.host` would pass for it.
            Err(NodeMismatch::Unlisted) if !self.is_wholly_known => Ok(()),
            Err(NodeMismatch::Unlisted) => {
                let (address, listed) = (spec.address(), spec.handle.server_addresses().join(", "));
                let error = Diagnostic::invalid(format!(
                    "{address} is not among the `servers` of its k3s_cluster ({listed}). Add it \
                     there, or set `address` to the entry that stands for this host."
                ));
                let has_address = matches!(spec.role, RoleSpec::Server { address: Some(_), .. });
                Err(error.at(argument(if has_address { "address" } else { "ssh" })))
            }
        }
    }

    fn record_create(&self, k3s: &K3s, cx: &Context) -> Result<()> {
        if let Some(spec) = &self.spec {
            return record_intent(
                spec,
                NodeIntent::Create,
                spec.role.allows_cluster_rebuild(),
                k3s,
                cx,
            );
        }
        if let (Some(id), K3sRole::Server) = (&self.cluster_id, self.role) {
            let host = self.host.as_ref().map(K3sAddress::to_string);
            let address = host.or(self.name.clone()).unwrap_or_default();
            // It cannot be judged yet, but the servers that go are judged with it in mind.
            k3s.engine.clusters.get(id).forecast.record(
                &address,
                self.role.into(),
                NodeIntent::Create,
                &[],
            );
        }
        Ok(())
    }

    /// Setting `machine_id` for the first time, or no longer, says nothing about the machine.
    fn is_other_machine(&self) -> bool {
        match (&self.machine_id, &self.prior_machine_id) {
            (None, _) => true,
            (Some(Some(new)), Some(old)) => new != old,
            _ => false,
        }
    }

    /// A handle that is unknown as a whole has been through an expression, and may be the same.
    fn is_other_cluster(&self, prior: &PriorNode) -> bool {
        let differs = |old: &K3sNodeSpec| self.cluster_id.as_ref() != Some(&old.handle.id);
        !self.is_handle_unknown && prior.spec.as_ref().is_some_and(differs)
    }

    /// The apply looks again, since the channel may move in between.
    async fn look_up_channel(&self, k3s: Option<&K3s>) -> Result<Option<K3sVersion>> {
        let (Some(k3s), Some(Some(channel))) = (k3s, &self.channel) else { return Ok(None) };
        let version = k3s.engine.releases.resolve(channel).await;
        version.map(Some).map_err(|error| unknown_channel(error).at(argument("channel")))
    }

    fn check_upgrade(&self, from: K3sVersion, to: K3sVersion, cx: &Context) -> Result<()> {
        from.check_upgrade_to(to)
            .map_err(|why| unsupported_upgrade(why).at(argument("version")))?;
        if let Some(advice) = self.spec.as_ref().and_then(|spec| spec.upgrade_advice(from, to)) {
            cx.report(Diagnostic::warning(
                "This upgrade skips a recommended patch release",
                advice,
            ));
        }
        Ok(())
    }

    /// Returns whether k3s may restart.
    fn warn_of_disruption(
        &self,
        prior: &PriorNode,
        version: Option<K3sVersion>,
        cx: &Context,
    ) -> bool {
        let mut next = self.spec.clone().filter(|_| !self.settings_may_change);
        if let (Some(next), Some(old), false) = (&mut next, &prior.spec, self.has_servers) {
            next.handle.cluster.servers = old.handle.cluster.servers.clone();
        }
        let Some(disruption) = prior.disruption(next.as_ref(), version) else { return false };
        let name = &prior.name;
        let (summary, detail) = match disruption {
            Disruption::Upgrade(new) => ("k3s will be upgraded", format!("{name} goes to {new}.")),
            Disruption::Restart => ("k3s will restart", format!("The settings of {name} change.")),
            Disruption::Repair => {
                ("k3s may restart", format!("On {name}, {}.", prior.drift.join(", and ")))
            }
        };
        cx.report(Diagnostic::warning(summary, detail));
        true
    }

    fn check_skew(&self, version: Option<K3sVersion>, k3s: Option<&K3s>) -> Result<()> {
        let (Some(k3s), Some(id), Some(name), Some(version)) =
            (k3s, &self.cluster_id, &self.name, version)
        else {
            return Ok(());
        };
        let added =
            k3s.engine.clusters.get(id).skew.check(name, self.role.into(), version.kubernetes());
        added.map_err(|why| {
            Diagnostic::error("Unsupported version skew", why).at(argument("version"))
        })
    }
}

/// Tells the node's cluster what is planned for it, which may show that the plan loses the data.
pub fn record_intent(
    spec: &K3sNodeSpec,
    intent: NodeIntent,
    may_rebuild: bool,
    k3s: &K3s,
    cx: &Context,
) -> Result<()> {
    let planned = Planned {
        cluster: &k3s.engine.clusters.get(&spec.handle.id),
        address: spec.address().as_str(),
        role: spec.role.kind().into(),
        control_planes: &spec.handle.server_addresses(),
        may_rebuild,
    };
    if !matches!(spec.handle.cluster.datastore, K3sDatastore::External(_)) {
        return planned.record_intent(intent, cx);
    }
    // The data outlives every server, so a server is counted but, like a worker, never refused.
    planned.cluster.forecast.record(planned.address, planned.role, intent, planned.control_planes);
    Planned { role: slipway_membership::NodeRole::Worker, ..planned }.record_intent(intent, cx)
}
