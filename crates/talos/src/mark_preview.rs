//! What a plan says of the labels and taints that its apply would set on a worker's Node.

use std::time::Duration;

use slipway_kubernetes::Kubernetes;
use slipway_membership::NodeRole;
use slipway_talos_config::MachineConfig;

use crate::marks::{MarkChange, may_differ, needs_help};
use crate::{Harm, TalosConnection, TalosNotice, role_of};

const LIMIT: Duration = Duration::from_secs(10);
const EFFECT: &str = "This includes labels and taints that were already in the node's config \
                      but never took effect. A taint with NoExecute evicts the pods that do not \
                      tolerate it.";

/// Without a `config`, the one in force stands in: the new one is unknown, or is only staged.
pub(crate) async fn preview_marks(
    node: &str,
    config: Option<&MachineConfig>,
    connection: Option<&TalosConnection>,
    kubernetes: impl Future<Output = Option<Kubernetes>>,
) -> Option<TalosNotice> {
    let config = match config {
        Some(config) => config,
        None => &connection?.config(false).await.ok()?,
    };
    if role_of(config) != NodeRole::Worker {
        return None;
    }
    let seen = async { connection?.node_status().await.ok()? }.await;
    if seen.as_ref().is_some_and(|seen| !may_differ(config, seen)) {
        return None;
    }
    let compare = async { MarkChange::find(config, seen.as_ref()?, &kubernetes.await?).await.ok() };
    match tokio::time::timeout(LIMIT, Box::pin(compare)).await {
        Ok(Some(change)) => {
            change.map(|it| TalosNotice::will_be_marked(node, &it.differences, it.evicts))
        }
        _ => needs_help(config, seen.as_ref()).then(|| TalosNotice::may_be_marked(node)),
    }
}

impl TalosNotice {
    pub(crate) fn will_be_marked(node: &str, differences: &[String], evicts: bool) -> Self {
        let detail = format!("The apply sets or removes {}. {EFFECT}", differences.join(", "));
        let summary = format!("Applying this plan changes the labels or taints of node {node}");
        if evicts {
            Self::warning(format!("{summary}, which may evict its pods"), detail)
                .causing(Harm::Eviction)
        } else {
            Self::warning(summary, detail).causing(Harm::Marks)
        }
    }

    /// For a plan that cannot compare a worker's Node with its config.
    pub fn may_be_marked(node: &str) -> Self {
        let detail = format!(
            "The apply gives the Node any `nodeLabels` and `nodeTaints` that it lacks. The plan \
             could not check which those are. {EFFECT}"
        );
        Self::warning(
            format!("Applying this plan may change the labels or taints of node {node}"),
            detail,
        )
        .causing(Harm::Marks)
    }
}
