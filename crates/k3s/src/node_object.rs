//! What a node's Node in Kubernetes says, and how its labels and taints are changed. Pure.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{self as core, Node, NodeCondition};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{Extras, K3sConfig, K3sVersion, Taint};

/// The labels, taints and manifests that the last job gave the node, for a caller with no state.
const RECORD: &str = "slipway/managed";

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    labels: Vec<String>,
    taints: Vec<String>,
    manifests: Vec<String>,
}

pub(crate) struct NodeObject(pub Node);

impl NodeObject {
    pub fn name(&self) -> &str {
        self.0.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.0.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }

    /// The version that really runs.
    pub fn version(&self) -> Option<K3sVersion> {
        self.0.status.as_ref()?.node_info.as_ref()?.kubelet_version.parse().ok()
    }

    /// The settings that k3s was started with, from its files and its flags.
    pub fn config(&self) -> Option<K3sConfig> {
        let mut config = K3sConfig::default();
        config.put_flags(serde_json::from_str(self.annotation("k3s.io/node-args")?).ok()?);
        Some(config)
    }

    /// Of a server's file of keys for Secrets, and the stage that their rotation is in.
    pub fn encryption_hash(&self) -> Option<&str> {
        self.annotation("k3s.io/encryption-config-hash")
    }

    fn condition(&self, kind: &str) -> Option<&NodeCondition> {
        self.0.status.as_ref()?.conditions.as_ref()?.iter().find(|it| it.type_ == kind)
    }

    pub fn etcd_address(&self) -> Option<&str> {
        self.annotation("etcd.k3s.cattle.io/node-address")
    }

    pub fn is_etcd_learner(&self) -> bool {
        self.condition("EtcdIsVoter").and_then(|it| it.reason.as_deref()) == Some("MemberIsLearner")
    }

    /// Why it is not Ready, unless it only waits for a CNI, which may be installed after it.
    pub fn problem(&self) -> Option<String> {
        let ready = self.condition("Ready");
        let status = ready.map(|it| it.status.as_str());
        let message =
            ready.and_then(|it| it.message.as_deref()).unwrap_or("it has not reported yet");
        // A kubelet that has several complaints lists them in brackets.
        let lacks_cni = status == Some("False")
            && message.contains("NetworkPluginNotReady")
            && !message.starts_with('[');
        (status != Some("True") && !lacks_cni).then(|| format!("its Node is not Ready: {message}"))
    }

    pub fn is_cordoned_by_us(&self) -> bool {
        self.annotation(slipway_kubernetes::CORDON_MARK).is_some()
    }

    pub fn labels(&self) -> BTreeMap<String, String> {
        self.0.metadata.labels.clone().unwrap_or_default()
    }

    pub fn taints(&self) -> Vec<Taint> {
        self.stored_taints().iter().map(taint).collect()
    }

    fn stored_taints(&self) -> &[core::Taint] {
        self.0.spec.as_ref().and_then(|spec| spec.taints.as_deref()).unwrap_or_default()
    }

    fn record(&self) -> Record {
        self.annotation(RECORD).and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default()
    }

    /// Only their names are known.
    pub fn recorded_extras(&self) -> Extras {
        let Record { labels, taints, manifests } = self.record();
        let named = |names: Vec<String>| names.into_iter().map(|it| (it, String::new())).collect();
        // A kubelet can write its own annotations, and a manifest's name becomes a path.
        let manifests = manifests.into_iter().filter(|it| crate::is_dns_name(it)).collect();
        let taints = taints.iter().filter_map(|it| it.parse().ok()).collect();
        Extras { labels: named(labels), taints, manifests: named(manifests) }
    }

    /// As [`patch`](Self::patch), from what the Node has on record. It brings that up to date too.
    pub fn patch_recorded(&self, wanted: &Extras) -> Option<Value> {
        let mut patch = self.patch(&self.recorded_extras(), wanted);
        // Slipway's own are never taken away.
        let names = |all: &BTreeMap<String, String>| {
            let is_own =
                |name: &String| name.starts_with("slipway/") || name.starts_with("slipway-");
            all.keys().filter(|it| !is_own(it)).cloned().collect()
        };
        let record = Record {
            labels: names(&wanted.labels),
            taints: wanted.taints.iter().map(Taint::to_string).collect(),
            manifests: names(&wanted.manifests),
        };
        if record != self.record() {
            let metadata = &mut patch.get_or_insert(json!({}))["metadata"];
            metadata["annotations"] = json!({ RECORD: json!(record).to_string() });
        }
        patch
    }

    /// Touches only what `before` or `wanted` names. `None` if all is as wanted.
    pub fn patch(&self, before: &Extras, wanted: &Extras) -> Option<Value> {
        let present = self.labels();
        let keys = before.labels.keys().chain(wanted.labels.keys());
        let labels: Map<_, _> = (keys.filter(|key| present.get(*key) != wanted.labels.get(*key)))
            .map(|key| (key.clone(), json!(wanted.labels.get(key))))
            .collect();

        let is_kept = |stored: &&core::Taint| {
            let (own, mut ours) = (taint(stored), before.taints.iter().chain(&wanted.taints));
            wanted.taints.contains(&own) || !ours.any(|it| it.same_slot(&own))
        };
        let missing = wanted.taints.iter().filter(|it| !self.taints().contains(it)).cloned();
        let missing = missing.map(|Taint { key, value, effect }| core::Taint {
            key,
            value: Some(value),
            effect,
            time_added: None,
        });
        let taints: Vec<_> =
            self.stored_taints().iter().filter(is_kept).cloned().chain(missing).collect();

        // The list is replaced whole, so the version guards against losing another's taint.
        let version = &self.0.metadata.resource_version;
        (!labels.is_empty() || taints != self.stored_taints()).then(|| {
            json!({
                "metadata": { "resourceVersion": version, "labels": labels },
                "spec": { "taints": taints },
            })
        })
    }
}

fn taint(stored: &core::Taint) -> Taint {
    let core::Taint { key, value, effect, .. } = stored.clone();
    Taint { key, value: value.unwrap_or_default(), effect }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_leaves_the_labels_and_taints_of_others_as_they_are() {
        let theirs =
            json!({ "key": "theirs", "effect": "NoExecute", "timeAdded": "2030-01-31T12:00:00Z" });
        let node = json!({
            "metadata": { "resourceVersion": "7", "labels": { "old": "a", "theirs": "b" } },
            "spec": { "taints": [theirs, { "key": "old", "effect": "NoSchedule" }] },
        });
        let node = NodeObject(serde_json::from_value(node).unwrap());
        let extras = |key: &str| Extras {
            labels: [(key.into(), "a".into())].into(),
            taints: vec![format!("{key}:NoSchedule").parse().unwrap()],
            ..Extras::default()
        };
        assert_eq!(node.patch(&extras("old"), &extras("old")), None);
        let patch = json!({
            "metadata": { "resourceVersion": "7", "labels": { "old": null, "new": "a" } },
            "spec": { "taints": [theirs, { "key": "new", "value": "", "effect": "NoSchedule" }] },
        });
        assert_eq!(node.patch(&extras("old"), &extras("new")), Some(patch));
    }
}
