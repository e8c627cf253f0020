//! What a plan says of a node, and what it refuses.

use slipway_k3s::{Datastore, Role, Version};
use slipway_membership::{NodeChange, NodeIntent};
use slipway_plugin::{Context, Diagnostic, Path, Plan, Result};

use super::{Front, Node, engine_role};
use crate::handle::Handle;
use crate::ssh::Ssh;
use crate::{K3s, failed};
use slipway_node_resource::Planned;

/// k3s 1.34 brings etcd 3.6, which needs the etcd of this release or a later one before it.
const READY_FOR_ETCD_3_6: &str = "v1.33.7+k3s3";

pub async fn refine<F: Front>(plan: &mut Plan<F>, k3s: Option<&K3s>, cx: &Context) -> Result<()> {
    let cluster_id = plan.planned().nested(F::CLUSTER).first().and_then(|it| it.get(Handle::ID));
    let planned = plan.planned_so_far().map(|it| it.node());
    if let Some(node) = &planned {
        // While the address is unknown, `ssh.host` would pass for it.
        node.check(plan.config().known().is_some())
            .map_err(|(name, why)| Diagnostic::invalid(why).at(Path::default().attribute(name)))?;
    }
    let mut version = plan.planned().value(F::VERSION).map(|it| it.0);
    let name = plan.planned().get(F::NAME);

    if let Some(prior) = plan.prior().map(F::node) {
        // It is the new value that allows a rebuild.
        let prior = Node { allow_cluster_rebuild: F::may_rebuild(&plan.planned()), ..prior };
        replace_if_foreign(plan, &prior, cluster_id.as_deref());
        if plan.is_replacement() {
            return k3s.map_or(Ok(()), |k3s| prior.record_intent(NodeIntent::Replace, k3s, cx));
        }
        if plan.may_change(F::CHANNEL) && !plan.config().is_set(F::VERSION) {
            version = look_up_channel(plan, &prior, k3s).await?;
        }
        if let Some((from, to)) = prior.version.as_deref().zip(version) {
            check_upgrade(*from, to, planned.as_ref(), cx).map_err(|it| it.at(F::VERSION))?;
        }
        let intent = plan_update(plan, &prior, planned.as_ref(), version, cx)?;
        k3s.map(|k3s| prior.record_intent(intent, k3s, cx)).transpose()?;
    } else if let (Some(k3s), Some(node)) = (k3s, &planned) {
        node.record_intent(NodeIntent::Create, k3s, cx)?;
    } else if let (Some(k3s), Some(id), Role::Server) = (k3s, &cluster_id, F::ROLE) {
        let host = plan.planned().nested(F::SSH).first().and_then(|it| it.get(Ssh::HOST));
        let address = host.map(|it| it.to_string()).or(name.clone()).unwrap_or_default();
        let role = slipway_membership::NodeRole::ControlPlane;
        // It cannot be judged yet, but the servers that go are judged with it in mind.
        k3s.clusters.get(id).forecast.record(&address, role, NodeIntent::Create, &[]);
    }

    if let (Some(k3s), Some(id), Some(name), Some(version)) = (k3s, cluster_id, name, version) {
        let added = k3s.clusters.get(&id).skew.check(&name, engine_role(F::ROLE), version.into());
        added.map_err(|why| Diagnostic::error("Unsupported version skew", why).at(F::VERSION))?;
    }
    Ok(())
}

/// Setting `machine_id` for the first time, or no longer, says nothing about the machine.
fn replace_if_foreign<F: Front>(plan: &mut Plan<F>, prior: &Node, cluster_id: Option<&str>) {
    let is_other_machine = match plan.planned().get(F::MACHINE_ID) {
        None => true,
        Some(id) => id.zip(prior.machine_id.clone()).is_some_and(|(new, old)| new != old),
    };
    if is_other_machine {
        plan.replace(F::MACHINE_ID);
    }
    // A handle that is unknown as a whole has been through an expression, and may be the same.
    let is_handle_open = !plan.planned().nested(F::CLUSTER).is_empty();
    if is_handle_open && !prior.cluster.is_placeholder() && cluster_id != Some(&prior.cluster.id) {
        plan.replace(Path::from(F::CLUSTER).attribute("id"));
    }
}

/// The apply looks again, since the channel may move in between.
async fn look_up_channel<F: Front>(
    plan: &mut Plan<F>,
    prior: &Node,
    k3s: Option<&K3s>,
) -> Result<Option<Version>> {
    let channel = plan.planned().get(F::CHANNEL);
    // An import says nothing of the channel, and is no reason to upgrade.
    if matches!(channel, Some(None)) || prior.cluster.is_placeholder() {
        return Ok(prior.version.map(|it| it.0));
    }
    plan.set_unknown(F::VERSION);
    let Some((k3s, channel)) = k3s.zip(channel.flatten()) else { return Ok(None) };
    let version =
        k3s.releases.resolve(&channel).await.map_err(failed("Cannot look up the channel"));
    version.map(Some).map_err(|error| error.at(F::CHANNEL))
}

fn check_upgrade(from: Version, to: Version, node: Option<&Node>, cx: &Context) -> Result<()> {
    super::check_upgrade(from, to)?;
    let has_etcd = node.filter(|it| it.is_server).and_then(|it| it.cluster.open().ok());
    let ready: Version = READY_FOR_ETCD_3_6.parse().expect("it is a version");
    if has_etcd.is_some_and(|it| it.datastore == Datastore::Etcd)
        && from < ready
        && to.minor > ready.minor
    {
        let detail =
            format!("{to} has etcd 3.6. k3s advises running {ready} or a later 1.33 first.");
        cx.report(Diagnostic::warning("This upgrade skips a recommended patch release", detail));
    }
    Ok(())
}

fn plan_update<F: Front>(
    plan: &mut Plan<F>,
    prior: &Node,
    planned: Option<&Node>,
    version: Option<Version>,
    cx: &Context,
) -> Result<NodeIntent> {
    let drift = prior.drift.clone().unwrap_or_default();
    plan.set(F::DRIFT, &Some(Vec::new()));
    if plan.may_change(F::SSH) {
        plan.set_unknown(F::HOST_KEY);
        plan.set_unknown(F::BASTION_HOST_KEY);
    }
    if plan.is_update() && prior.certificates_expire_at.is_none() {
        plan.set_unknown(F::CERTIFICATES_EXPIRE_AT);
    }
    let is_upgrade = version != prior.version.map(|it| it.0);
    let restarts = match planned {
        _ if F::may_need_restart(plan) || prior.cluster.is_placeholder() => true,
        Some(planned) => {
            let mut next = planned.setup()?;
            if planned.cluster.servers.is_none() {
                next.cluster.servers = prior.setup()?.cluster.servers;
            }
            prior.setup()?.change_to(&next) > NodeChange::Live
        }
        None => true,
    };
    let name = &prior.name;
    let (summary, detail) = match version {
        Some(new) if is_upgrade => ("k3s will be upgraded", format!("{name} goes to {new}.")),
        _ if is_upgrade || restarts => {
            ("k3s will restart", format!("The settings of {name} change."))
        }
        _ if drift.is_empty() => return Ok(NodeIntent::Keep),
        _ => ("k3s may restart", format!("On {name}, {}.", drift.join(", and "))),
    };
    cx.report(Diagnostic::warning(summary, detail));
    plan.set_unknown(F::CERTIFICATES_EXPIRE_AT);
    Ok(NodeIntent::Change)
}

impl Node {
    /// The argument that does not suit the cluster, and why.
    fn check(&self, is_known: bool) -> Result<(), (&'static str, String)> {
        let setup = self.setup().map_err(|error| ("cluster", error.detail))?;
        setup.check().map_err(|error| ("config", error.to_string()))?;
        if is_known && self.is_server && !setup.cluster.servers.contains(self.address()) {
            let (address, listed) = (self.address(), self.cluster.addresses().join(", "));
            let why = format!(
                "{address} is not among the `servers` of its k3s_cluster ({listed}). Add it there, \
                 or set `address` to the entry that stands for this host."
            );
            return Err((if self.address.is_some() { "address" } else { "ssh" }, why));
        }
        Ok(())
    }

    pub(super) fn record_intent(&self, intent: NodeIntent, k3s: &K3s, cx: &Context) -> Result<()> {
        if self.cluster.is_placeholder() {
            return Ok(());
        }
        let planned = Planned {
            cluster: &k3s.clusters.get(&self.cluster.id),
            address: self.address().as_str(),
            role: engine_role(self.role()),
            control_planes: &self.cluster.addresses(),
            may_rebuild: self.allow_cluster_rebuild,
        };
        if !matches!(self.cluster.open()?.datastore, Datastore::External(_)) {
            return planned.record_intent(intent, cx);
        }
        // The data outlives every server, so a server is counted but, like a worker, never refused.
        planned.cluster.forecast.record(
            planned.address,
            planned.role,
            intent,
            planned.control_planes,
        );
        Planned { role: slipway_membership::NodeRole::Worker, ..planned }.record_intent(intent, cx)
    }
}
