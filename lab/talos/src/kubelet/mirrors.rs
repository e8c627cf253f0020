//! What the kubelet says of the pods on its Node: the static pods' mirrors, and pods that were bound
//! to it, for which no container runs.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde_json::{Value, json};

use crate::clients::kubernetes::Kubernetes;
use crate::node_object::{ready_status, text};
use crate::state::Pod;
use crate::static_pods::{NAMESPACE, StaticPod};
use crate::{Node, times};

const MIRROR: &str = "kubernetes.io/config.mirror";

/// `owner` is the Node object.
pub(super) async fn sync(node: &Node, kubelet: &Kubernetes, owner: &Value) -> Result<()> {
    let name = text(&owner["metadata"]["name"]);
    let pods = kubelet.list(&format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{name}")).await?;
    let mut mirrors = Vec::new();
    for pod in &pods {
        if pod["metadata"]["deletionTimestamp"].is_string() {
            if has_stopped(pod) {
                remove(kubelet, pod).await?;
            }
        } else if pod["metadata"]["annotations"][MIRROR].is_string() {
            mirrors.push(pod);
        } else if let Some(status) = next_status(pod) {
            report(node, kubelet, pod, &status).await?;
        }
    }
    for kind in StaticPod::ALL {
        let published =
            mirrors.iter().find(|it| it["metadata"]["labels"]["k8s-app"] == kind.name());
        sync_mirror(node, kubelet, owner, kind, published.copied()).await?;
    }
    Ok(())
}

/// `deletionTimestamp` is when the grace period ends.
fn has_stopped(pod: &Value) -> bool {
    let metadata = &pod["metadata"];
    let grace = Duration::from_secs(metadata["deletionGracePeriodSeconds"].as_u64().unwrap_or(0));
    let end = humantime::parse_rfc3339(text(&metadata["deletionTimestamp"])).ok();
    end.is_none_or(|end| SystemTime::now() + grace.saturating_sub(times::POD_STOP) >= end)
}

/// A mirror follows what the kubelet has read, whatever the containers are doing.
async fn sync_mirror(
    node: &Node,
    kubelet: &Kubernetes,
    owner: &Value,
    kind: StaticPod,
    published: Option<&Value>,
) -> Result<()> {
    let wanted = node.read(|state| {
        let kubelet = &state.boot.kubelet;
        let pod = kubelet.admitted.get(&kind);
        kubelet.live.as_ref().map(|_| pod.map(|pod| (mirror(pod, owner), kubelet.status_of(pod))))
    });
    let Some(wanted) = wanted else { return Ok(()) };
    let is_current =
        |old: &&Value| wanted.as_ref().is_some_and(|it| identity(old) == identity(&it.0));
    if let Some(old) = published.filter(|old| !is_current(old)) {
        remove(kubelet, old).await?;
    }
    let current = published.filter(is_current);
    let Some((mirror, status)) = &wanted else { return Ok(()) };
    match current {
        Some(old) if gist(&old["status"]) == gist(status) => return Ok(()),
        Some(_) => {}
        None => kubelet.create(&format!("/api/v1/namespaces/{NAMESPACE}/pods"), mirror).await?,
    }
    report(node, kubelet, mirror, status).await
}

fn mirror(pod: &Pod, owner: &Value) -> Value {
    let mut mirror = pod.manifest.object.clone();
    let node_name = &owner["metadata"]["name"];
    mirror["spec"]["nodeName"] = node_name.clone();
    let metadata = &mut mirror["metadata"];
    metadata["name"] = json!(pod.name);
    metadata["annotations"][MIRROR] = json!(pod.uid);
    metadata["annotations"]["kubernetes.io/config.hash"] = json!(pod.uid);
    metadata["annotations"]["kubernetes.io/config.source"] = json!("http");
    metadata["ownerReferences"] = json!([{
        "apiVersion": "v1",
        "kind": "Node",
        "name": node_name,
        "uid": owner["metadata"]["uid"],
        "controller": true,
    }]);
    mirror
}

fn identity(mirror: &Value) -> &Value {
    &mirror["metadata"]["annotations"][MIRROR]
}

fn gist(status: &Value) -> ([&Value; 3], Option<&Value>) {
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    let ready = conditions.find(|it| it["type"] == "Ready").map(|it| &it["status"]);
    (["containerID", "ready", "state"].map(|key| &status["containerStatuses"][0][key]), ready)
}

/// A pod runs, and a Job's then succeeds. The controller manager takes a silent Node's pods for
/// not Ready, and the kubelet corrects that.
fn next_status(pod: &Value) -> Option<Value> {
    let is_of_a_job = pod["metadata"]["ownerReferences"][0]["kind"] == "Job";
    match text(&pod["status"]["phase"]) {
        "Running" if is_of_a_job => Some(status(pod, "Succeeded")),
        "Running" if ready_status(pod) == Some("True") => None,
        "Pending" | "Running" => Some(status(pod, "Running")),
        _ => None,
    }
}

fn status(pod: &Value, phase: &str) -> Value {
    let (is_ready, ready, state) = match phase {
        "Running" => (true, "True", json!({"running": {}})),
        _ => (false, "False", json!({"terminated": {"exitCode": 0, "reason": "Completed"}})),
    };
    let containers = pod["spec"]["containers"].as_array().into_iter().flatten().map(|container| {
        json!({
            "name": container["name"],
            "image": container["image"],
            "imageID": "",
            "ready": is_ready,
            "restartCount": 0,
            "state": state,
        })
    });
    json!({
        "phase": phase,
        "conditions": [{"type": "Ready", "status": ready}],
        "containerStatuses": Value::from_iter(containers),
    })
}

async fn report(node: &Node, kubelet: &Kubernetes, pod: &Value, status: &Value) -> Result<()> {
    let mut patch = json!({"status": status});
    patch["status"]["hostIP"] = json!(node.address());
    kubelet.merge(&format!("{}/status", path(pod)), &patch).await.map(drop)
}

async fn remove(kubelet: &Kubernetes, pod: &Value) -> Result<()> {
    let this_one = json!({"uid": pod["metadata"]["uid"]});
    kubelet.delete(&path(pod), &json!({"gracePeriodSeconds": 0, "preconditions": this_one})).await
}

fn path(pod: &Value) -> String {
    let metadata = &pod["metadata"];
    format!("/api/v1/namespaces/{}/pods/{}", text(&metadata["namespace"]), text(&metadata["name"]))
}
