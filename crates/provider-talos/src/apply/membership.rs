//! A `talos_machine_configuration_apply` as a node of its cluster.

use serde::{Deserialize, Serialize};
use slipway_membership::{
    Consent, Joined, NextNode, NodeProposal, NodeRecord, NodeRole, Safeguards,
};
use slipway_node_resource::{self as node_resource, planned_removal};
use slipway_plugin::{Context, Plan, Result};
use slipway_talos::{StandaloneNode, TalosAccess, node_label, role_of};

use super::Apply;
use crate::arguments::address;
use crate::provider::Talos;

/// In the private state.
const PLACE: &str = "place";
const DEFERRED: &str = "deferred";
pub(super) const NODE_NAME: &str = "node_name";

/// Whether its change was left to another worker, and it has not been seen healthy since.
pub(super) fn is_deferred(cx: &Context) -> bool {
    cx.recall(DEFERRED) == Some(true)
}

pub(super) fn set_deferred(deferred: bool, cx: &Context) {
    if deferred != is_deferred(cx) {
        cx.remember(DEFERRED, &deferred);
    }
}

/// What a node last said of its place in the cluster, for when it cannot say.
#[derive(Serialize, Deserialize)]
pub(super) struct Place {
    pub role: NodeRole,
    pub control_planes: Vec<String>,
}

impl Place {
    pub fn remember(&self, cx: &Context) {
        cx.remember(PLACE, self);
    }

    pub fn node<'a>(&self, access: &'a TalosAccess) -> StandaloneNode<'a> {
        let control_planes = self.control_planes.iter().filter_map(|it| it.parse().ok()).collect();
        StandaloneNode { access, role: self.role, control_planes }
    }
}

impl Apply {
    /// What messages call the node. A name that its config does not set is the one last seen.
    pub(super) fn label(&self, cx: &Context) -> String {
        let seen = cx.recall::<String>(NODE_NAME);
        node_label(self.applied().and_then(|it| it.hostname()).or(seen.as_deref()), &self.node)
    }

    pub(super) fn resets(&self) -> bool {
        self.on_destroy.as_ref().is_some_and(|it| it.reset)
    }

    pub(super) fn place(&self, cx: &Context) -> Place {
        cx.recall(PLACE).unwrap_or_else(|| Place {
            role: self.applied().map_or(NodeRole::Worker, role_of),
            control_planes: Vec::new(),
        })
    }

    pub(super) async fn is_healthy(&self, access: &TalosAccess, cx: &Context) -> bool {
        let survey = self.place(cx).node(access).survey().await;
        survey.is_some_and(|it| it.target.is_healthy())
    }

    pub(super) fn record(&self, role: NodeRole) -> Result<NodeRecord> {
        let address = address(&self.node)?.to_string();
        Ok(NodeRecord {
            machine: self.resets().then(|| address.clone()),
            machine_id: None,
            address,
            name: self.applied().and_then(|it| it.hostname()).map(String::from),
            role,
            control_planes: Vec::new(),
            joined: Joined::Unknown,
            has_external_datastore: false,
            restore_snapshot: None,
        })
    }
}

/// Adds the resource to its cluster's plan. `role` is that of the planned config, if it is known.
pub(super) async fn plan(
    plan: &Plan<Apply>,
    role: Option<NodeRole>,
    talos: &Talos,
    cx: &Context,
) -> Result<()> {
    let (config, place) = (plan.config(), plan.prior().map(|prior| prior.place(cx)));
    let node = config.get(Apply::NODE);
    let address = node.as_deref().map(address).transpose()?.map(|it| it.to_string());
    let next = NextNode {
        machine: address.clone(),
        address,
        name: None,
        role: role.or(place.as_ref().map(|it| it.role)).unwrap_or(NodeRole::ControlPlane),
        control_planes: Vec::new(),
        consent: Consent {
            may_rebuild: config.value(Apply::ALLOW_CLUSTER_REBUILD) == Some(true),
            restore_snapshot: None,
        },
        safeguards: Safeguards {
            force: None,
            snapshot_directory: config.value(Apply::SNAPSHOT_DIRECTORY),
        },
    };
    if let Some((prior, place)) = plan.prior().zip(place) {
        let Some(access) = prior.access(talos).transpose()? else { return Ok(()) };
        let prior = &prior.record(place.role)?;
        let proposal = NodeProposal::Keep { prior, next: &next, seems_empty: false };
        return node_resource::plan(&access.cluster, proposal, async { None }, cx).await;
    }

    let client =
        config.value(Apply::CLIENT_CONFIGURATION_WO).or(config.value(Apply::CLIENT_CONFIGURATION));
    let Some(client) = client else {
        return match talos.planned_secrets.has_new() {
            true => Ok(()),
            false => node_resource::plan_unplaced(&talos.session.clusters, &next),
        };
    };
    let look = async {
        let endpoint = config.value(Apply::ENDPOINT);
        let access = talos.access(&client, node.as_deref()?, endpoint.as_deref()).ok()?;
        let unknown = Place { role: next.role, control_planes: Vec::new() };
        cx.recall(PLACE).unwrap_or(unknown).node(&access).survey().await
    };
    let proposal = NodeProposal::Create { next: &next, earlier: planned_removal(cx) };
    node_resource::plan(&talos.session.cluster(&client.ca_certificate), proposal, look, cx).await
}
