//! The volumes whose data is on one node.

use k8s_openapi::api::core::v1::PersistentVolume;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use slipway_api::Result;

use crate::{Kubernetes, transient};

const HOSTNAME: &str = "kubernetes.io/hostname";

impl Kubernetes {
    /// Each Bound volume that is tied to this Node by name, as "NAME (claim NAMESPACE/NAME)".
    pub async fn local_volumes(&self, name: &str) -> Result<Vec<String>> {
        let (node, client) = self.find_node(name).await?;
        let hostname = node.as_ref().and_then(|node| node.labels().get(HOSTNAME));
        let names = [name, hostname.map_or(name, String::as_str)];
        let volumes = Api::<PersistentVolume>::all(client).list(&ListParams::default()).await;
        Ok(volumes.map_err(transient)?.iter().filter_map(|it| describe_if_on(it, names)).collect())
    }
}

/// Each provisioner has a key of its own for the node, so any key counts.
fn describe_if_on(volume: &PersistentVolume, names: [&str; 2]) -> Option<String> {
    volume.status.as_ref()?.phase.as_ref().filter(|phase| *phase == "Bound")?;
    let spec = volume.spec.as_ref()?;
    let terms = &spec.node_affinity.as_ref()?.required.as_ref()?.node_selector_terms;
    let rules = terms.iter().flat_map(|it| it.match_expressions.iter().chain(&it.match_fields));
    let allowed = rules.flatten().filter(|rule| rule.operator == "In");
    allowed
        .flat_map(|rule| rule.values.iter().flatten())
        .find(|it| names.contains(&it.as_str()))?;
    let claim = spec.claim_ref.clone().unwrap_or_default();
    let [namespace, claim] = [claim.namespace, claim.name].map(Option::unwrap_or_default);
    Some(format!("{} (claim {namespace}/{claim})", volume.name_any()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_volume_counts_while_it_is_bound_and_tied_to_the_node_by_any_key() {
        for (phase, kind, key, operator, value, counts) in [
            ("Bound", "matchExpressions", HOSTNAME, "In", "w1", true),
            ("Bound", "matchExpressions", "topology.topolvm.io/node", "In", "w1.lab", true),
            ("Bound", "matchFields", "metadata.name", "In", "w1.lab", true),
            ("Released", "matchExpressions", HOSTNAME, "In", "w1", false),
            ("Bound", "matchExpressions", HOSTNAME, "In", "w10", false),
            ("Bound", "matchExpressions", HOSTNAME, "NotIn", "w1", false),
            ("Bound", "matchExpressions", "topology.kubernetes.io/zone", "In", "nova", false),
        ] {
            let term = json!({ kind: [{ "key": key, "operator": operator, "values": [value] }] });
            let volume = json!({
                "metadata": { "name": "pv" },
                "spec": {
                    "claimRef": { "namespace": "shop", "name": "db" },
                    "nodeAffinity": { "required": { "nodeSelectorTerms": [term] } },
                },
                "status": { "phase": phase },
            });
            let found = describe_if_on(&serde_json::from_value(volume).unwrap(), ["w1.lab", "w1"]);
            assert_eq!(found.as_deref(), counts.then_some("pv (claim shop/db)"), "{key} {value}");
        }
    }
}
