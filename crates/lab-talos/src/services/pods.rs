//! What the kubelet says of the pods on its Node. No container runs.

use anyhow::Result;
use serde_json::{Value, json};

use super::api_server::Status;
use crate::Node;
use crate::api::config_version;
use crate::clients::kubernetes::Kubernetes;
use crate::state::State;
use crate::static_pods::StaticPod;

const MIRROR: &str = "kubernetes.io/config.mirror";
const CONFIG_VERSION: &str = "talos.dev/config-version";

/// `owner` is the Node object.
pub(super) async fn sync(node: &Node, kubelet: &Kubernetes, owner: &Value) -> Result<()> {
    let name = text(&owner["metadata"]["name"]);
    let pods = kubelet.list(&format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{name}")).await?;
    let mut mirrors = Vec::new();
    for pod in &pods {
        if pod["metadata"]["deletionTimestamp"].is_string() {
            remove(kubelet, pod).await?;
        } else if pod["metadata"]["annotations"][MIRROR].is_string() {
            mirrors.push(pod);
        } else if pod["status"]["phase"] == "Pending" {
            report(kubelet, pod, true).await?;
        }
    }
    for static_pod in StaticPod::ALL {
        let published = mirrors.iter().find(|pod| is_mirror_of(pod, static_pod));
        sync_mirror(node, kubelet, owner, static_pod, published.copied()).await?;
    }
    Ok(())
}

fn is_mirror_of(pod: &Value, static_pod: StaticPod) -> bool {
    pod["metadata"]["labels"]["k8s-app"] == static_pod.name()
}

async fn sync_mirror(
    node: &Node,
    kubelet: &Kubernetes,
    owner: &Value,
    static_pod: StaticPod,
    published: Option<&Value>,
) -> Result<()> {
    let is_enabled = static_pod.is_enabled(&node.config());
    let running = is_enabled.then(|| node.update(|state| running(node, state, static_pod, owner)));
    match (running.flatten(), published) {
        (None, None) => Ok(()),
        (None, Some(old)) if is_enabled => report(kubelet, old, false).await,
        (None, Some(old)) => remove(kubelet, old).await,
        (Some(new), Some(old)) if identity(old) == identity(&new) => {
            report(kubelet, old, true).await
        }
        (Some(new), old) => {
            if let Some(old) = old {
                remove(kubelet, old).await?;
            }
            kubelet.create("/api/v1/namespaces/kube-system/pods", &new).await?;
            report(kubelet, &new, true).await
        }
    }
}

/// The mirror pod, if the static pod is up with the settings that the config has now.
fn running(node: &Node, state: &mut State, static_pod: StaticPod, owner: &Value) -> Option<Value> {
    let config = state.boot.config.clone();
    let image = static_pod.image(&config);
    let is_up = match static_pod {
        StaticPod::ApiServer => {
            state.boot.api_server == Status::Ready
                && state.boot.api_server_settings == static_pod.settings(&config)
        }
        _ => node.site.tools.pull(&image).is_ok(),
    };
    let version = config_version(state, static_pod).filter(|_| is_up)?;
    let (name, node_name) = (static_pod.name(), &owner["metadata"]["name"]);
    Some(json!({
        "metadata": {
            "name": format!("{name}-{}", text(node_name)),
            "namespace": "kube-system",
            "labels": {"tier": "control-plane", "k8s-app": name, "component": name},
            "annotations": {MIRROR: format!("{}-{version}", state.boot.id), CONFIG_VERSION: version},
            "ownerReferences": [{
                "apiVersion": "v1",
                "kind": "Node",
                "name": node_name,
                "uid": owner["metadata"]["uid"],
                "controller": true,
            }],
        },
        "spec": {
            "nodeName": node_name,
            "hostNetwork": true,
            "containers": [{"name": name, "image": image}],
        },
    }))
}

fn identity(mirror: &Value) -> &Value {
    &mirror["metadata"]["annotations"][MIRROR]
}

async fn report(kubelet: &Kubernetes, pod: &Value, is_ready: bool) -> Result<()> {
    let ready = if is_ready { "True" } else { "False" };
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    if conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == ready) {
        return Ok(());
    }
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]});
    kubelet.merge(&format!("{}/status", path(pod)), &json!({"status": status})).await.map(drop)
}

async fn remove(kubelet: &Kubernetes, pod: &Value) -> Result<()> {
    let this_one = json!({"uid": pod["metadata"]["uid"]});
    kubelet.delete(&path(pod), &json!({"gracePeriodSeconds": 0, "preconditions": this_one})).await
}

fn path(pod: &Value) -> String {
    let metadata = &pod["metadata"];
    format!("/api/v1/namespaces/{}/pods/{}", text(&metadata["namespace"]), text(&metadata["name"]))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
