//! Planning. It changes nothing but the node's own private state, which the saved plan carries.

use slipway_membership::{
    Coordinator, Coordinators, NextNode, NodeProposal, NodeRole, PlanNotice, RemovalPlan, Survey,
};
use slipway_plugin::{Context, Diagnostic, Result};

const REMOVAL: &str = "removal";

/// Adds a node to its cluster's plan, and fails if that has become unsafe.
pub async fn plan(
    cluster: &Coordinator,
    proposal: NodeProposal<'_>,
    look: impl Future<Output = Option<Survey>>,
    cx: &Context,
) -> Result<()> {
    let verdict = cluster.plan(proposal, look).await.map_err(refusal)?;
    for PlanNotice { summary, detail } in verdict.warnings {
        cx.report(Diagnostic::warning(summary, detail));
    }
    match verdict.removal {
        Some(removal) => cx.remember(REMOVAL, &removal),
        None => forget_removal(cx),
    }
    Ok(())
}

/// For a new node whose cluster is unknown.
pub fn plan_unplaced(clusters: &Coordinators, next: &NextNode) -> Result<()> {
    match next.role {
        NodeRole::ControlPlane => clusters.plan_unplaced(next.consent.may_rebuild).map_err(refusal),
        NodeRole::Worker => Ok(()),
    }
}

/// In a `delete`, or in the second half of the plan of a replacement.
pub fn planned_removal(cx: &Context) -> Option<RemovalPlan> {
    cx.recall::<Option<RemovalPlan>>(REMOVAL).flatten()
}

/// What one plan allowed must not outlive it.
pub fn forget_removal(cx: &Context) {
    if planned_removal(cx).is_some() {
        cx.remember(REMOVAL, &None::<RemovalPlan>);
    }
}

fn refusal(notice: PlanNotice) -> Diagnostic {
    Diagnostic::error(notice.summary, notice.detail).advise(
        "If you are running `destroy` to delete the whole cluster, add `-refresh=false` to get \
         past this check.",
    )
}
