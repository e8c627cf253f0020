//! The DaemonSet controller, for kube-proxy alone: Talos's health check and `talosctl upgrade-k8s`
//! wait for its pods.

use anyhow::Result;
use serde_json::{Value, json};

use crate::clients::kubernetes::Kubernetes;
use crate::manifests::KUBE_PROXY;
use crate::node_object::{ready_status, text};

const DAEMON_SET: &str = "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy";
const PODS: &str = "/api/v1/namespaces/kube-system/pods";
const GENERATION: &str = "pod-template-generation";

/// One step towards a current pod on each of `nodes`. Every control plane may take it at once.
pub(super) async fn roll_out(admin: &Kubernetes, nodes: &[Value]) -> Result<()> {
    let Some(set) = admin.get(DAEMON_SET).await? else { return Ok(()) };
    let generation = &set["metadata"]["generation"];
    let names: Vec<_> = nodes.iter().map(|node| text(&node["metadata"]["name"])).collect();
    let pods = admin.list(&format!("{PODS}?labelSelector=k8s-app%3D{KUBE_PROXY}")).await?;
    let (current, stale): (Vec<_>, Vec<_>) = pods.iter().partition(|pod| {
        names.contains(&text(&pod["spec"]["nodeName"]))
            && text(&pod["metadata"]["labels"][GENERATION]).parse().ok() == generation.as_u64()
    });
    for pod in stale {
        let this_one = json!({"uid": pod["metadata"]["uid"]});
        let options = json!({"gracePeriodSeconds": 0, "preconditions": this_one});
        admin.delete(&format!("{PODS}/{}", text(&pod["metadata"]["name"])), &options).await?;
    }
    for name in &names {
        if !current.iter().any(|pod| pod["spec"]["nodeName"] == *name) {
            admin.create(PODS, &pod(&set, name)).await?;
        }
    }

    let ready = current.iter().filter(|pod| ready_status(pod) == Some("True")).count();
    let status = json!({
        "observedGeneration": generation,
        "desiredNumberScheduled": names.len(),
        "currentNumberScheduled": current.len(),
        "updatedNumberScheduled": current.len(),
        "numberReady": ready,
        "numberAvailable": ready,
    });
    let mut fields = status.as_object().into_iter().flatten();
    if fields.any(|(key, value)| set["status"][key].as_u64().or(Some(0)) != value.as_u64()) {
        admin.merge(&format!("{DAEMON_SET}/status"), &json!({"status": status})).await?;
    }
    Ok(())
}

fn pod(set: &Value, node: &str) -> Value {
    let mut pod = set["spec"]["template"].clone();
    (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
    pod["spec"]["nodeName"] = node.into();
    let metadata = &mut pod["metadata"];
    metadata["name"] = format!("{KUBE_PROXY}-{node}").into();
    metadata["labels"][GENERATION] = set["metadata"]["generation"].to_string().into();
    metadata["ownerReferences"] = json!([{
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "name": KUBE_PROXY,
        "uid": set["metadata"]["uid"],
        "controller": true,
    }]);
    pod
}
