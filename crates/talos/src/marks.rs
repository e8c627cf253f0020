//! A worker's labels and taints.
//!
//! Talos sets them with the kubelet's credentials, in one write. Kubernetes refuses that write whole
//! if it touches a taint or a label such as a role. Once an administrator has made the same change,
//! and noted the keys as Talos's own, Talos finds nothing to do or to undo.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{Node, Taint};
use serde_json::{Map, Value, json};
use slipway_api::Result;
use slipway_kubernetes::{Kubernetes, kubelet_may_set};
use slipway_talos_config::MachineConfig;

use crate::proto::resources::NodeStatusSpec;

/// Each holds the keys that Talos removes when they leave its config, as a JSON list.
const OWNED_LABELS: &str = "talos.dev/owned-labels";
const OWNED_TAINTS: &str = "talos.dev/owned-taints";
/// Talos owns these too, though no config names them.
const EXTENSION_LABELS: &str = "extensions.talos.dev/";

/// How a Node differs from its config.
pub(crate) struct MarkChange {
    node: String,
    /// Such as `label pool` and `taint gpu`.
    pub differences: Vec<String>,
    /// Whether the Node gets a taint with NoExecute.
    pub evicts: bool,
    patch: Value,
}

impl MarkChange {
    /// `seen` is the machine's own view of its Node, which spares most workers the call.
    pub async fn find(
        config: &MachineConfig,
        seen: &NodeStatusSpec,
        kubernetes: &Kubernetes,
    ) -> Result<Option<Self>> {
        if !may_differ(config, seen) {
            return Ok(None);
        }
        let (node, _) = kubernetes.find_node(&seen.nodename).await?;
        Ok(node.and_then(|node| Self::of(config, &node)))
    }

    pub async fn apply(&self, kubernetes: &Kubernetes) -> Result<()> {
        kubernetes.patch_node(&self.node, &self.patch).await
    }

    fn of(config: &MachineConfig, node: &Node) -> Option<Self> {
        let owned = |key| owned(node.metadata.annotations.as_ref().and_then(|it| it.get(key)));
        let (labels, owned_labels) = label_changes(config, node, owned(OWNED_LABELS));
        let (taints, changed_taints) = taint_changes(config, node, &owned(OWNED_TAINTS));
        let differences = labels.keys().map(|key| format!("label {key}"));
        let differences: Vec<_> =
            differences.chain(changed_taints.iter().map(|key| format!("taint {key}"))).collect();
        let evicts =
            taints.iter().any(|it| it.effect == "NoExecute" && changed_taints.contains(&it.key));
        let owned_taints = config.node_taints().into_keys().map(String::from).collect();
        let list = |keys: BTreeSet<String>| (!keys.is_empty()).then(|| json!(keys).to_string());
        let patch = json!({
            "metadata": {
                // The list of taints is written whole, so it must not have changed meanwhile.
                "resourceVersion": node.metadata.resource_version,
                "labels": labels,
                "annotations": { OWNED_LABELS: list(owned_labels), OWNED_TAINTS: list(owned_taints) },
            },
            "spec": { "taints": taints },
        });
        let node = node.metadata.name.clone()?;
        (!differences.is_empty()).then_some(Self { node, differences, evicts, patch })
    }
}

/// A machine's own view of its Node has the labels, but not the taints.
pub(crate) fn may_differ(config: &MachineConfig, seen: &NodeStatusSpec) -> bool {
    let labels = config.node_labels();
    let has_labels =
        labels.iter().all(|(key, value)| seen.labels.get(*key).is_some_and(|it| it == value));
    let is_kept = |key: &String| labels.contains_key(&**key) || is_extension(key);
    let has_only_those = owned(seen.annotations.get(OWNED_LABELS)).iter().all(is_kept);
    let has_taints =
        !config.node_taints().is_empty() || seen.annotations.contains_key(OWNED_TAINTS);
    !has_labels || !has_only_those || has_taints
}

/// Whether a worker is to get or to lose what it may not set itself.
pub(crate) fn needs_help(config: &MachineConfig, seen: Option<&NodeStatusSpec>) -> bool {
    let annotation = |key| seen?.annotations.get(key);
    let former = owned(annotation(OWNED_LABELS));
    let mut labels = config.node_labels().into_keys().chain(former.iter().map(String::as_str));
    !config.node_taints().is_empty()
        || !owned(annotation(OWNED_TAINTS)).is_empty()
        || !labels.all(kubelet_may_set)
}

fn owned(annotation: Option<&String>) -> BTreeSet<String> {
    annotation.and_then(|list| serde_json::from_str(list).ok()).unwrap_or_default()
}

fn is_extension(label: &str) -> bool {
    label.starts_with(EXTENSION_LABELS)
}

/// A merge patch of the labels, and the keys that Talos owns after it.
fn label_changes(
    config: &MachineConfig,
    node: &Node,
    owned: BTreeSet<String>,
) -> (Map<String, Value>, BTreeSet<String>) {
    let (wanted, present) =
        (config.node_labels(), node.metadata.labels.clone().unwrap_or_default());
    let (mut kept, former): (BTreeSet<_>, _) = owned.into_iter().partition(|it| is_extension(it));
    kept.extend(wanted.keys().map(|key| key.to_string()));
    let changed = former.iter().map(String::as_str).chain(wanted.keys().copied());
    let changed =
        changed.filter(|key| present.get(*key).map(String::as_str) != wanted.get(key).copied());
    (changed.map(|key| (key.into(), json!(wanted.get(key)))).collect(), kept)
}

/// All the taints that the Node is to have, and the keys of those that change. Talos tells taints
/// apart by key alone.
fn taint_changes(
    config: &MachineConfig,
    node: &Node,
    owned: &BTreeSet<String>,
) -> (Vec<Taint>, BTreeSet<String>) {
    let wanted = config.node_taints();
    let mut taints = node.spec.clone().and_then(|spec| spec.taints).unwrap_or_default();
    let mut changed = BTreeSet::new();
    for key in owned.iter().map(String::as_str).chain(wanted.keys().copied()) {
        let present = taints.iter().rfind(|it| it.key == key);
        let present = present.map(|it| (it.value.as_deref().unwrap_or_default(), &*it.effect));
        if present == wanted.get(key).copied() {
            continue;
        }
        changed.insert(key.to_owned());
        taints.retain(|it| it.key != key);
        taints.extend(wanted.get(key).map(|(value, effect)| Taint {
            key: key.into(),
            value: (!value.is_empty()).then(|| value.to_string()),
            effect: effect.to_string(),
            time_added: None,
        }));
    }
    (taints, changed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(machine: &str, node: Value) -> Option<MarkChange> {
        let config = MachineConfig::parse(&format!("machine: {{ type: worker, {machine} }}"));
        MarkChange::of(&config.unwrap(), &serde_json::from_value(node).unwrap())
    }

    #[test]
    fn only_the_marks_that_have_left_the_config_are_removed() {
        let taint = |key: &str| json!({ "key": key, "effect": "NoSchedule" });
        let node = json!({
            "metadata": {
                "name": "w1",
                "labels": { "old": "", "pool": "a", "by-hand": "", "extensions.talos.dev/zfs": "1" },
                "annotations": {
                    OWNED_LABELS: r#"["extensions.talos.dev/zfs","old","pool"]"#,
                    OWNED_TAINTS: r#"["old"]"#,
                },
            },
            "spec": { "taints": [taint("by-hand"), taint("old")] },
        });
        let change = change("nodeLabels: { pool: b }", node).unwrap();
        assert_eq!(change.differences, ["label old", "label pool", "taint old"]);
        assert!(!change.evicts);
        let metadata = &change.patch["metadata"];
        assert_eq!(metadata["labels"], json!({ "old": null, "pool": "b" }));
        let owned = r#"["extensions.talos.dev/zfs","pool"]"#;
        assert_eq!(metadata["annotations"], json!({ OWNED_LABELS: owned, OWNED_TAINTS: null }));
        assert_eq!(change.patch["spec"]["taints"], json!([taint("by-hand")]));
    }

    #[test]
    fn only_a_new_taint_with_no_execute_evicts() {
        for (effect, evicts) in [("NoSchedule", false), ("NoExecute", true)] {
            let machine = format!("nodeTaints: {{ gpu: 'true:{effect}' }}");
            let node = json!({ "metadata": { "name": "w1" } });
            assert_eq!(change(&machine, node).unwrap().evicts, evicts);
        }
    }

    #[test]
    fn marks_that_were_set_by_hand_as_the_config_has_them_are_no_change() {
        let node = json!({
            "metadata": { "name": "w1", "labels": { "pool": "a" } },
            "spec": { "taints": [{ "key": "gpu", "value": "true", "effect": "NoExecute" }] },
        });
        let machine = "nodeLabels: { pool: a }, nodeTaints: { gpu: 'true:NoExecute' }";
        assert!(change(machine, node).is_none());
    }
}
