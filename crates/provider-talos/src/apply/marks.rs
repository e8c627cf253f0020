//! The plan's warning that a worker's Node gets labels or taints.

use slipway_membership::NodeRole;
use slipway_plugin::{Context, Plan};
use slipway_talos::{TalosNotice, node_label, role_of};
use slipway_talos_config::MachineConfig;

use super::Apply;
use super::membership::Place;
use super::plan::planned_access;
use crate::provider::Talos;

/// For a plan that may send a config. Without `wanted`, the one in force stands in.
pub(super) async fn marks_warning(
    plan: &Plan<Apply>,
    wanted: Option<&MachineConfig>,
    talos: Option<&Talos>,
    cx: &Context,
) -> Option<TalosNotice> {
    let place = plan.prior().map(|prior| prior.place(cx));
    let place = place.unwrap_or(Place { role: NodeRole::Worker, control_planes: Vec::new() });
    let has_marks =
        |it: &MachineConfig| !it.node_labels().is_empty() || !it.node_taints().is_empty();
    let is_new = plan.prior().is_none();
    if wanted.map_or(place.role, role_of) != NodeRole::Worker
        || (is_new && !wanted.is_some_and(has_marks))
    {
        return None;
    }
    let access = planned_access(plan, talos?)?;
    let connection = access.route.configured().await.ok();
    // A new resource's machine is seldom a node already.
    if is_new && connection.is_none() {
        return None;
    }
    let label = match plan.prior() {
        Some(prior) => prior.label(cx),
        None => {
            node_label(wanted.and_then(MachineConfig::hostname), &access.route.node.to_string())
        }
    };
    place.node(&access).preview_marks(&label, wanted, connection.as_ref()).await
}
