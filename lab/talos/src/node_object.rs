//! What a machine's Kubernetes Node should say.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use crate::config::{Config, Text};
use crate::kubernetes_release::program_version;
use crate::proto::resources::{MachineStage, NodeStatusSpec};
use crate::state::State;

const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
const CORDONED: &str = "talos.dev/cordoned";
const OWNED_TAINTS: &str = "talos.dev/owned-taints";

type Settings = BTreeMap<String, String>;

/// The Node as the kubelet registers it. Only then may it give itself taints.
pub(crate) fn new(state: &State, name: &str) -> Value {
    let mut labels = json!({
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
    });
    let rendered = &state.boot.rendered;
    let listed = |flag: &'static str| {
        let lists = rendered.kubelet_extra_args.iter().filter_map(move |it| it.strip_prefix(flag));
        lists.flat_map(|list| list.split(','))
    };
    for (key, value) in listed("--node-labels=").filter_map(|it| it.split_once('=')) {
        labels[key] = value.into();
    }
    let mut taints = Vec::from_iter(listed("--register-with-taints=").filter_map(|it| {
        let (entry, effect) = it.split_once(':')?;
        let (key, value) = entry.split_once('=').unwrap_or((entry, ""));
        Some(taint(key, &format!("{value}:{effect}")))
    }));
    if taints.is_empty() {
        let configured = rendered.kubelet.spec["config"]["registerWithTaints"].as_array();
        taints.extend(configured.into_iter().flatten().cloned());
        if is_reserved(&state.boot.config) && !taints.iter().any(|it| it["key"] == CONTROL_PLANE) {
            taints.push(taint(CONTROL_PLANE, "NoSchedule"));
        }
    }
    let capacity = json!({"cpu": "4", "memory": "8Gi", "ephemeral-storage": "32Gi", "pods": "110"});
    json!({
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": taints},
        "status": {"capacity": capacity, "allocatable": capacity},
    })
}

/// Whether it is a control plane that runs no other pods.
fn is_reserved(config: &Config) -> bool {
    let cluster = &config.cluster;
    let allows = cluster.allow_scheduling_on_control_planes.or(cluster.allow_scheduling_on_masters);
    config.is_control_plane() && allows != Some(true)
}

/// `setting` is the effect, after an optional value and a colon.
fn taint(key: &str, setting: &str) -> Value {
    let (value, effect) = setting.split_once(':').unwrap_or(("", setting));
    let fields = [("key", key), ("value", value), ("effect", effect)];
    let given = fields.into_iter().filter(|(_, text)| !text.is_empty());
    Map::from_iter(given.map(|(name, text)| (name.into(), text.into()))).into()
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
        "kubeletVersion": program_version(&state.boot.kubelet.live.as_ref()?.image),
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
/// It notes in annotations which are its own, and changes no others. This follows Talos's
/// `pkg/controllers/k8s/node_apply.go`.
pub(crate) fn settings_patch(state: &State, object: &Value) -> Option<Value> {
    let config = &state.boot.config;
    let settings = |map: &BTreeMap<String, Text>| -> Settings {
        map.iter().map(|(key, value)| (key.clone(), value.to_string())).collect()
    };
    let mut labels = settings(&config.machine.node_labels);
    let mut taints = settings(&config.machine.node_taints);
    if config.is_control_plane() {
        labels.insert(CONTROL_PLANE.into(), String::new());
    }
    if is_reserved(config) {
        taints.insert(CONTROL_PLANE.into(), "NoSchedule".into());
    }

    let mut wanted = object.clone();
    set_entries(&mut wanted, "labels", &labels);
    set_entries(&mut wanted, "annotations", &settings(&config.machine.node_annotations));
    set_taints(&mut wanted, &taints);
    set_cordon(&mut wanted, state.boot.stage);
    // The resource version in it makes the patch fail if someone else wrote in between.
    (wanted != *object).then(|| json!({"metadata": wanted["metadata"], "spec": wanted["spec"]}))
}

fn owned_keys(object: &Value, annotation: &str) -> BTreeSet<String> {
    serde_json::from_str(text(&object["metadata"]["annotations"][annotation])).unwrap_or_default()
}

fn record_owned(object: &mut Value, annotation: &str, owned: BTreeSet<String>) {
    if owned != owned_keys(object, annotation) {
        let list = (!owned.is_empty()).then(|| json!(owned).to_string());
        object["metadata"]["annotations"][annotation] = json!(list);
    }
}

fn set_entries(object: &mut Value, field: &str, wanted: &Settings) {
    let annotation = &format!("talos.dev/owned-{field}");
    let (mut owned, former): (BTreeSet<_>, _) =
        owned_keys(object, annotation).into_iter().partition(|key| wanted.contains_key(key));
    for key in former {
        object["metadata"][field][key] = Value::Null;
    }
    for (key, value) in wanted {
        let present = &mut object["metadata"][field][key];
        if present.is_null() || present == value || owned.contains(key) {
            *present = json!(value);
            owned.insert(key.clone());
        }
    }
    record_owned(object, annotation, owned);
}

fn set_taints(object: &mut Value, wanted: &Settings) {
    let mut owned = owned_keys(object, OWNED_TAINTS);
    let current = object["spec"]["taints"].as_array().cloned().unwrap_or_default();
    let mut taints = current.clone();
    for (key, setting) in wanted {
        let new = taint(key, setting);
        match taints.iter_mut().rfind(|it| it["key"] == *key) {
            None => taints.push(new),
            Some(old) if ["value", "effect"].iter().all(|part| old[part] == new[part]) => {}
            Some(old) if owned.contains(key) => *old = new,
            Some(_) => continue,
        }
        owned.insert(key.clone());
    }
    taints.retain(|it| wanted.contains_key(text(&it["key"])) || !owned.remove(text(&it["key"])));
    if taints != current {
        object["spec"]["taints"] = taints.into();
    }
    record_owned(object, OWNED_TAINTS, owned);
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
