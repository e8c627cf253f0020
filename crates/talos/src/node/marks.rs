//! What a refresh makes of a worker's labels and taints.

use slipway_membership::NodeRole;

use super::TalosNodeStatus::Unfinished;
use super::{TalosNode, TalosNodeState};
use crate::marks::MarkChange;
use crate::probe::Probe;

impl TalosNode<'_> {
    /// Says how its Node differs from its config. That is work for the next apply only if an apply
    /// has set them before: a taint that never took effect must not evict pods by surprise.
    pub(super) async fn check_marks(
        &self,
        probe: &Probe,
        state: &mut TalosNodeState,
    ) -> Option<String> {
        let seen = probe.node.as_ref().filter(|_| self.spec.role == NodeRole::Worker)?;
        let live = probe.connection.as_ref()?.config(false).await.ok()?;
        let change = MarkChange::find(&live, seen, &self.kubernetes(None).ok()?).await.ok()??;
        if state.keeps_marks {
            state.status = Some(Unfinished);
        }
        let when =
            if state.keeps_marks { "The next apply" } else { "The next change to this node" };
        Some(format!(
            "The Kubernetes Node differs from the node's config in {}. {when} corrects the Node.",
            change.differences.join(", ")
        ))
    }
}
