//! What a machine's Kubernetes Node should say.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::config::Text;
use crate::proto::resources::{MachineStage, NodeStatusSpec};
use crate::release::image_tag;
use crate::state::State;

const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
const CORDONED: &str = "talos.dev/cordoned";
const OWNED_TAINTS: &str = "talos.dev/owned-taints";

type Settings = BTreeMap<String, String>;

pub(crate) fn new(name: &str) -> Value {
    let labels = json!({
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
    });
    json!({"metadata": {"name": name, "labels": labels}})
}

pub(crate) fn ready_status(object: &Value) -> Option<&str> {
    let conditions = object["status"]["conditions"].as_array()?;
    conditions.iter().find(|condition| condition["type"] == "Ready")?["status"].as_str()
}

pub(crate) fn ready_condition(status: &str, reason: &str, message: &str) -> Value {
    let now = humantime::format_rfc3339_seconds(slipway_lab_clock::now()).to_string();
    json!({
        "type": "Ready",
        "status": status,
        "reason": reason,
        "message": message,
        "lastHeartbeatTime": now,
        "lastTransitionTime": now,
    })
}

pub(crate) fn summary(object: &Value) -> NodeStatusSpec {
    let map =
        |key: &str| serde_json::from_value(object["metadata"][key].clone()).unwrap_or_default();
    NodeStatusSpec {
        nodename: object["metadata"]["name"].as_str().unwrap_or_default().to_owned(),
        node_ready: ready_status(object) == Some("True"),
        unschedulable: object["spec"]["unschedulable"] == true,
        labels: map("labels"),
        annotations: map("annotations"),
    }
}

/// What the kubelet reports, if the Node does not say so yet.
pub(crate) fn status_patch(state: &State, object: &Value, has_network: bool) -> Option<Value> {
    let ready = match has_network {
        true => ready_condition("True", "KubeletReady", "kubelet is posting ready status"),
        false => ready_condition("False", "KubeletNotReady", "cni plugin not initialized"),
    };
    let info = json!({
        "kubeletVersion": image_tag(&state.boot.kubelet.live.as_ref()?.image),
        "osImage": format!("Talos ({})", state.boot.release),
        "operatingSystem": "linux",
        "architecture": "amd64",
        "systemUUID": state.hardware.uuid,
        "bootID": state.boot.id,
    });
    let addresses = json!([
        {"type": "InternalIP", "address": state.address()},
        {"type": "Hostname", "address": state.nodename()},
    ]);
    let reported = &object["status"]["nodeInfo"];
    let is_current = ready_status(object) == ready["status"].as_str()
        && info.as_object()?.iter().all(|(key, value)| reported[key] == *value);
    let is_current = is_current && object["status"]["addresses"] == addresses;
    let status = json!({"conditions": [ready], "nodeInfo": info, "addresses": addresses});
    (!is_current).then(|| json!({"status": status}))
}

/// The labels, annotations, taints and cordon that Talos keeps on the Node, if any has strayed.
/// It notes in annotations which are its own, and removes no others.
pub(crate) fn settings_patch(state: &State, object: &Value) -> Option<Value> {
    let config = &state.boot.config;
    let settings = |map: &BTreeMap<String, Text>| -> Settings {
        map.iter().map(|(key, value)| (key.clone(), value.to_string())).collect()
    };
    let mut labels = settings(&config.machine.node_labels);
    let mut taints = settings(&config.machine.node_taints);
    if config.is_control_plane() {
        labels.insert(CONTROL_PLANE.into(), String::new());
        let cluster = &config.cluster;
        if cluster.allow_scheduling_on_control_planes.or(cluster.allow_scheduling_on_masters)
            != Some(true)
        {
            taints.insert(CONTROL_PLANE.into(), "NoSchedule".into());
        }
    }

    let mut wanted = object.clone();
    set_entries(&mut wanted, "labels", &labels);
    set_entries(&mut wanted, "annotations", &settings(&config.machine.node_annotations));
    set_taints(&mut wanted, &taints);
    set_cordon(&mut wanted, state.boot.stage);
    // The resource version in it makes the patch fail if someone else wrote in between.
    (wanted != *object).then(|| json!({"metadata": wanted["metadata"], "spec": wanted["spec"]}))
}

/// Records which keys Talos owns, and returns those that it owned before.
fn take_ownership(object: &mut Value, annotation: &str, wanted: &Settings) -> Vec<String> {
    let recorded = object["metadata"]["annotations"][annotation].as_str();
    let before: Vec<String> =
        recorded.and_then(|list| serde_json::from_str(list).ok()).unwrap_or_default();
    if !before.iter().eq(wanted.keys()) {
        let list = (!wanted.is_empty()).then(|| json!(Vec::from_iter(wanted.keys())).to_string());
        object["metadata"]["annotations"][annotation] = json!(list);
    }
    before
}

fn set_entries(object: &mut Value, field: &str, wanted: &Settings) {
    for key in take_ownership(object, &format!("talos.dev/owned-{field}"), wanted) {
        object["metadata"][field][key] = Value::Null;
    }
    for (key, value) in wanted {
        object["metadata"][field][key] = json!(value);
    }
}

fn set_taints(object: &mut Value, wanted: &Settings) {
    let owned = take_ownership(object, OWNED_TAINTS, wanted);
    let current = object["spec"]["taints"].as_array().cloned().unwrap_or_default();
    let is_ours =
        |taint: &&Value| owned.iter().chain(wanted.keys()).any(|key| taint["key"] == *key);
    let mut taints: Vec<Value> = current.iter().filter(|taint| !is_ours(taint)).cloned().collect();
    for (key, setting) in wanted {
        let (value, effect) = setting.split_once(':').unwrap_or(("", setting));
        let fields = [("key", key.as_str()), ("value", value), ("effect", effect)];
        let given = fields.into_iter().filter(|(_, text)| !text.is_empty());
        taints.push(Map::from_iter(given.map(|(name, text)| (name.into(), text.into()))).into());
    }
    if taints != current {
        object["spec"]["taints"] = taints.into();
    }
}

fn set_cordon(object: &mut Value, stage: MachineStage) {
    let is_cordoned = object["spec"]["unschedulable"] == true;
    let by_talos = object["metadata"]["annotations"][CORDONED].is_string();
    let cordon = match stage {
        MachineStage::Resetting | MachineStage::Upgrading if !is_cordoned => true,
        MachineStage::Booting | MachineStage::Running if is_cordoned && by_talos => false,
        _ => return,
    };
    object["spec"]["unschedulable"] = cordon.into();
    object["metadata"]["annotations"][CORDONED] = json!(cordon.then_some("true"));
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
