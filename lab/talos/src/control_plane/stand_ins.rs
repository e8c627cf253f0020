//! The little of kube-controller-manager that Nodes depend on, for a lab that saves its cost.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};

use super::kube_proxy;
use crate::Node;
use crate::clients::kubernetes::Kubernetes;
use crate::node_object::{ready_condition, ready_status};
use crate::state::State;

const MONITOR_PERIOD: Duration = Duration::from_secs(2);
/// Kubernetes allows 50 s. It is never 0: a dead machine's Node reads Ready for a while.
const GRACE_PERIOD: Duration = Duration::from_secs(5);

/// Marks a Node as Unknown some time after its kubelet has stopped, and gives each its kube-proxy.
pub(super) async fn watch_kubelets(node: &Node, admin: &Kubernetes) -> Infallible {
    let mut silent_since = HashMap::new();
    loop {
        sleep(MONITOR_PERIOD).await;
        let mut running = Node::all(&node.site);
        running.retain(|other| other.read(|state| state.boot.kubernetes_node.is_some()));
        running.retain(|other| other.read(|state| state.boot.kubelet.live.is_some()));
        running.retain(|other| other.config().cluster.ca.crt == node.config().cluster.ca.crt);

        // On failure the next round tries again.
        let Ok(objects) = admin.list("/api/v1/nodes").await else { continue };
        kube_proxy::roll_out(admin, &objects).await.ok();
        for object in objects {
            let name = object["metadata"]["name"].as_str().unwrap_or_default();
            let is_running = running.iter().any(|other| other.read(State::nodename) == name);
            if is_running || ready_status(&object) == Some("Unknown") {
                silent_since.remove(name);
            } else if silent_since.entry(name.to_owned()).or_insert_with(Instant::now).elapsed()
                > GRACE_PERIOD
            {
                let message = "Kubelet stopped posting node status.";
                let unknown = ready_condition("Unknown", "NodeStatusUnknown", message);
                let patch = json!({"status": {"conditions": [unknown]}});
                admin.merge(&format!("/api/v1/nodes/{name}/status"), &patch).await.ok();
            }
        }
    }
}
