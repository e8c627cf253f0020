//! What a plan says of a node, and what it refuses.

use std::time::Duration;

use slipway_k3s::{
    Disruption, HostKeys, K3sNodeSpec, K3sRole, K3sVersion, NOT_INSTALLED, NodeMismatch, PriorNode,
    RoleSpec,
};
use slipway_membership::{Consent, NextNode, NodeProposal, Safeguards};
use slipway_node_resource::{self as node_resource, planned_removal};
use slipway_plugin::{Context, Diagnostic, Path, Result};

use super::diagnostics::{unknown_channel, unsupported_upgrade};
use crate::provider::K3s;

const LOOK_LIMIT: Duration = Duration::from_secs(30);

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
    /// Whether `ssh` and `address` are known, so that `spec` tells where the node is.
    pub is_placed: bool,
    pub version: Option<K3sVersion>,
    pub channel: Option<Option<String>>,
    pub is_wholly_known: bool,
    pub is_config_known: bool,
    /// Whether it is unknown as a whole.
    pub is_handle_unknown: bool,
    /// Whether the handle's servers are known.
    pub has_servers: bool,
    /// Whether the schema alone calls for one.
    pub is_replacement: bool,
    pub permissions: (Consent, Safeguards),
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
        let action = self.choose_action(k3s, cx).await?;
        if let Some(k3s) = k3s {
            self.add_to_cluster(&action, k3s, cx).await?;
        }
        Ok(action)
    }

    async fn choose_action(&self, k3s: Option<&K3s>, cx: &Context) -> Result<PlanAction> {
        self.check()?;
        let Some(prior) = &self.prior else {
            self.check_skew(self.version, k3s)?;
            return Ok(PlanAction::Create);
        };
        let (is_other_machine, is_other_cluster) =
            (self.is_other_machine(), self.is_other_cluster(prior));
        if is_other_cluster && !self.is_replacement && !is_other_machine {
            self.check_not_imported_anew(prior)?;
        }
        if self.is_replacement || is_other_machine || is_other_cluster {
            return Ok(PlanAction::Replace { is_other_machine, is_other_cluster });
        }

        let summary = format!("This change is not possible on node {}", prior.name);
        if let Some(why) = self.spec.as_ref().and_then(|next| prior.obstacle_in_cluster(next)) {
            let way_out = "Set the value that the host has in the `config` of k3s_cluster. If \
                           the servers differ from each other, first finish or revert that \
                           change by hand.";
            let error = Diagnostic::error(summary, format!("{why}."));
            return Err(error.advise(way_out).at(argument("cluster")));
        }
        let next = self.spec.as_ref().filter(|_| self.is_config_known);
        if let Some(why) = next.and_then(|next| prior.obstacle_to(next)) {
            let error = Diagnostic::error(summary, why);
            let way_out = "Revert the change, or replace the node by changing its `name` or its \
                           existing `machine_id` in the same edit. Replacing a node wipes its \
                           k3s data.";
            return Err(error.advise(way_out).at(argument("config")));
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
            from.check_upgrade_to(to)
                .map_err(|why| unsupported_upgrade(why).at(argument("version")))?;
        }
        let may_restart = self.warn_of_disruption(prior, version, cx);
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
                     there, or set `address` to the entry for this host."
                ));
                let has_address = matches!(spec.role, RoleSpec::Server { address: Some(_), .. });
                Err(error.at(argument(if has_address { "address" } else { "ssh" })))
            }
        }
    }

    async fn add_to_cluster(&self, action: &PlanAction, k3s: &K3s, cx: &Context) -> Result<()> {
        let (consent, safeguards) = self.permissions.clone();
        let placed = self.spec.as_ref().filter(|_| self.is_placed).map(|spec| spec.record(false));
        let (address, machine) = placed.map(|it| (it.address, it.machine)).unzip();
        let control_planes = self.spec.iter().flat_map(|it| it.handle.server_addresses()).collect();
        let (name, role) = (self.name.clone(), self.role.into());
        let next = &NextNode {
            address,
            machine: machine.flatten(),
            name,
            role,
            control_planes,
            consent,
            safeguards,
        };
        let Some(prior) = &self.prior else {
            let Some(id) = &self.cluster_id else {
                // A handle whose ID alone is unknown is that of a new cluster.
                return match self.is_handle_unknown {
                    true => node_resource::plan_unplaced(&k3s.engine.clusters, next),
                    false => Ok(()),
                };
            };
            let proposal = NodeProposal::Create { next, earlier: planned_removal(cx) };
            return plan_in_cluster(id, proposal, self.spec.as_ref(), HostKeys::default(), k3s, cx)
                .await;
        };
        let Some(spec) = &prior.spec else { return Ok(()) };
        let record = &spec.record(prior.has_joined);
        let proposal = match action {
            PlanAction::Replace { .. } => NodeProposal::Replace { prior: record, next },
            _ => NodeProposal::Keep { prior: record, next, seems_empty: !prior.drift.is_empty() },
        };
        plan_in_cluster(&spec.handle.id, proposal, Some(spec), prior.host_keys.clone(), k3s, cx)
            .await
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

    /// An import derives the ID from the server CA, which may have been rotated. The nodes of one
    /// cluster must agree on it, since their plans are added up by it.
    fn check_not_imported_anew(&self, prior: &PriorNode) -> Result<()> {
        let Some((old, new)) = prior.spec.as_ref().zip(self.spec.as_ref()) else { return Ok(()) };
        let [old_ca, new_ca] = [old, new].map(|it| it.handle.cluster.authorities.server());
        if !old_ca.overlaps(&new_ca) {
            return Ok(());
        }
        let error = Diagnostic::error(
            format!("The cluster of node {} has a different ID", prior.name),
            "The CAs show that it is the same cluster. It was imported again after its CAs were \
             rotated, which gave it a new ID.",
        );
        let way_out = format!(
            "Remove k3s_cluster from the state with `state rm`, and import it as \
             `[user@]host,{}`.",
            old.handle.id
        );
        Err(error.advise(way_out).at(argument("cluster")))
    }

    /// The apply looks again, since the channel may move in between.
    async fn look_up_channel(&self, k3s: Option<&K3s>) -> Result<Option<K3sVersion>> {
        let (Some(k3s), Some(Some(channel))) = (k3s, &self.channel) else { return Ok(None) };
        let version = k3s.engine.releases.resolve(channel).await;
        version.map(Some).map_err(|error| unknown_channel(error).at(argument("channel")))
    }

    /// Says in one warning all that happens to the node. Returns whether k3s may restart.
    fn warn_of_disruption(
        &self,
        prior: &PriorNode,
        version: Option<K3sVersion>,
        cx: &Context,
    ) -> bool {
        // The servers' addresses matter only to a proxy's exceptions.
        let is_known = |next: &K3sNodeSpec| self.has_servers || next.proxy.is_none();
        let mut next = self.spec.clone().filter(|it| !self.settings_may_change && is_known(it));
        if let (Some(next), Some(old), false) = (&mut next, &prior.spec, self.has_servers) {
            next.handle.cluster.servers = old.handle.cluster.servers.clone();
        }
        let Some(disruption) = prior.disruption(next.as_ref(), version) else { return false };
        let name = &prior.name;
        let has_new_settings =
            prior.disruption(next.as_ref(), prior.version) == Some(Disruption::Restart);
        let mut facts = Vec::new();
        let effect = match disruption {
            _ if prior.drift.iter().any(|it| it == NOT_INSTALLED) => "reinstalls",
            Disruption::Upgrade(new) => {
                facts.extend(self.describe_upgrade(prior, new));
                "upgrades"
            }
            _ if version != prior.version => {
                facts.push(format!("The version of {name} is not known until the apply."));
                if has_new_settings { "restarts and may upgrade" } else { "may upgrade" }
            }
            Disruption::Restart => "restarts",
            Disruption::Repair => "may restart",
        };
        facts.extend(has_new_settings.then(|| self.describe_new_settings(prior)));
        if !prior.drift.is_empty() {
            facts.push(format!(
                "The last refresh found drift on {name}: {}.",
                prior.drift.join("; ")
            ));
        }
        let summary = format!("Applying this plan {effect} k3s on {name}");
        cx.report(Diagnostic::warning(summary, facts.join(" ")));
        true
    }

    fn describe_upgrade(&self, prior: &PriorNode, new: K3sVersion) -> Vec<String> {
        let (name, spec) = (&prior.name, self.spec.as_ref());
        let from = prior.version.map(|old| format!(" from {old}")).unwrap_or_default();
        let mut facts = vec![format!("Node {name} is upgraded{from} to {new}.")];
        if spec.is_some_and(|it| it.drain_on_upgrade) {
            facts.push("It is drained first.".into());
        }
        facts.extend(spec.zip(prior.version).and_then(|(it, old)| it.upgrade_advice(old, new)));
        facts
    }

    fn describe_new_settings(&self, prior: &PriorNode) -> String {
        let name = &prior.name;
        if prior.spec.is_none() {
            return format!("Node {name} was imported, so Slipway rewrites its k3s files.");
        }
        let doubt = if self.is_wholly_known { "" } else { ", or are not known until the apply" };
        let keys = self.changed_keys(prior).map(|keys| format!(" Changed in `config`: {keys}."));
        format!("The k3s settings of node {name} change{doubt}.{}", keys.unwrap_or_default())
    }

    /// The plan hides `config`, which may hold secrets.
    fn changed_keys(&self, prior: &PriorNode) -> Option<String> {
        let new = self.spec.as_ref().filter(|_| self.is_wholly_known)?;
        Some(Vec::from_iter(new.changed_keys(prior.spec.as_ref()?)).join(", "))
            .filter(|it| !it.is_empty())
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

/// Adds a node to its cluster's plan, which may show that the plan loses the data.
pub async fn plan_in_cluster(
    cluster_id: &str,
    proposal: NodeProposal<'_>,
    spec: Option<&K3sNodeSpec>,
    host_keys: HostKeys,
    k3s: &K3s,
    cx: &Context,
) -> Result<()> {
    let look = async { k3s.engine.survey(spec?, host_keys, &cx.deadline(LOOK_LIMIT)).await };
    node_resource::plan(&k3s.engine.clusters.get(cluster_id), proposal, look, cx).await
}
