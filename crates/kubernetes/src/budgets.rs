//! What PodDisruptionBudgets allow of pods that stop without an eviction.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::ListParams;
use kube::core::{Selector, SelectorExt};
use kube::{Api, Client, ResourceExt};
use slipway_api::Result;

use crate::transient;

/// Names each budget that does not allow these pods to stop together. The dry run of an eviction
/// uses up nothing, and so answers for one pod alone.
pub(crate) async fn overdrawn(client: &Client, pods: &[&Pod]) -> Result<Vec<String>> {
    let ready: Vec<_> = pods.iter().filter(|pod| is_ready(pod)).collect();
    if ready.len() < 2 {
        return Ok(Vec::new());
    }
    let api = Api::<PodDisruptionBudget>::all(client.clone());
    let budgets = api.list(&ListParams::default()).await.map_err(transient)?;
    let objection = |budget: &PodDisruptionBudget| {
        let selector = Selector::try_from(budget.spec.as_ref()?.selector.clone()?).ok()?;
        let covered = ready
            .iter()
            .filter(|pod| pod.namespace() == budget.namespace() && selector.matches(pod.labels()));
        let names: Vec<_> = covered.map(|pod| pod.name_any()).collect();
        let allowed = budget.status.as_ref()?.disruptions_allowed;
        (names.len() as i32 > allowed).then(|| {
            format!(
                "the reboot would stop the pods {} together, but the PodDisruptionBudget {}/{} \
                 allows {allowed} to be disrupted",
                names.join(", "),
                budget.namespace().unwrap_or_default(),
                budget.name_any()
            )
        })
    };
    Ok(budgets.iter().filter_map(objection).collect())
}

/// Only such a pod counts towards a budget.
fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|it| it.type_ == "Ready" && it.status == "True")
}
