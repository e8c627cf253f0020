//! The address that a kube-vip manifest claims, by the rules of its `manager` command. No kube-vip
//! runs.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::join_all;
use serde_json::Value;

use crate::Node;
use crate::clients::kubernetes::Kubernetes;
use crate::network::{Links, list};
use crate::node::Site;
use crate::state::State;

const POLL: Duration = Duration::from_secs(2);

/// Those of the node's static pods, and of the DaemonSets that would have a pod on it.
pub(super) fn addresses(state: &State) -> Vec<Ipv4Addr> {
    let (boot, config) = (&state.boot, &state.boot.rendered.config);
    if !boot.kubelet.has_started {
        return Vec::new();
    }
    let links = Links { hardware: &state.hardware, config };
    let static_pods = list(config.at("/machine/pods")).iter().map(|pod| &pod["spec"]);
    let pods = static_pods.chain(&boot.shared_addresses.kube_vip_pods);
    pods.filter_map(|pod| claim(pod, |name| links.exists(name))).collect()
}

pub(crate) async fn watch_daemon_sets(site: Arc<Site>) {
    loop {
        tokio::time::sleep(POLL).await;
        let mut nodes = Node::all(&site);
        nodes.retain(Node::serves_kubernetes);
        // On failure a node keeps the pods that it has.
        join_all(nodes.iter().map(read_daemon_sets)).await;
    }
}

async fn read_daemon_sets(node: &Node) -> Result<()> {
    let admin = Kubernetes::admin(node)?;
    let sets = admin.list("/apis/apps/v1/daemonsets").await?;
    let pods = sets.iter().map(|set| &set["spec"]["template"]["spec"]);
    let mut pods: Vec<_> = pods.filter(|pod| container(pod).is_some()).cloned().collect();
    if !pods.is_empty() {
        let object = admin.get(&format!("/api/v1/nodes/{}", node.read(State::nodename))).await?;
        pods.retain(|pod| object.as_ref().is_some_and(|object| fits(pod, object)));
    }
    if node.read(|state| state.boot.shared_addresses.kube_vip_pods != pods) {
        node.update(|state| state.boot.shared_addresses.kube_vip_pods = pods);
    }
    Ok(())
}

/// Kubernetes lets a DaemonSet's pods tolerate the taints that it sets itself.
fn fits(pod: &Value, node: &Value) -> bool {
    let is_tolerated = |taint: &Value| {
        let matches = |toleration: &Value| {
            let agrees = |field| toleration[field].is_null() || toleration[field] == taint[field];
            let has_value =
                toleration["operator"] == "Exists" || toleration["value"] == taint["value"];
            agrees("key") && agrees("effect") && has_value
        };
        taint["effect"] == "PreferNoSchedule"
            || taint["key"].as_str().is_some_and(|key| key.starts_with("node.kubernetes.io/"))
            || list(&pod["tolerations"]).iter().any(matches)
    };
    let mut selector = pod["nodeSelector"].as_object().into_iter().flatten();
    selector.all(|(key, value)| node["metadata"]["labels"][key] == *value)
        && list(&node["spec"]["taints"]).iter().all(is_tolerated)
}

fn container(pod: &Value) -> Option<&Value> {
    list(&pod["containers"]).iter().find(|container| {
        let image = container["image"].as_str().and_then(|image| image.rsplit('/').next());
        let name = image.and_then(|image| image.split([':', '@']).next());
        matches!(name, Some("kube-vip" | "kube-vip-iptables"))
    })
}

/// Only ARP mode counts: the lab has no router for the others to tell.
fn claim(pod: &Value, has_link: impl Fn(&str) -> bool) -> Option<Ipv4Addr> {
    let container = container(pod)?;
    let setting = |name: &str| {
        let variable = list(&container["env"]).iter().rfind(|it| it["name"] == name)?;
        variable["value"].as_str().filter(|value| !value.is_empty())
    };
    let is_on = |name| matches!(setting(name), Some("1" | "t" | "T" | "true" | "TRUE" | "True"));
    let runs = pod["hostNetwork"] == true
        && list(&container["args"]).contains(&"manager".into())
        && is_on("cp_enable")
        && is_on("vip_arp")
        && setting("vip_interface").is_none_or(has_link);
    setting("address").or(setting("vip_address")).filter(|_| runs)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_manager_of_the_control_plane_on_a_link_of_the_host_claims_its_address() {
        let settings = [
            ("address", "192.0.2.10"),
            ("cp_enable", "true"),
            ("vip_arp", "true"),
            ("vip_interface", "eth0"),
        ];
        let env = settings.map(|(name, value)| json!({"name": name, "value": value}));
        let container = json!({"image": "kube-vip/kube-vip:v1", "args": ["manager"], "env": env});
        let pod = json!({"hostNetwork": true, "containers": [container]});
        let claimed = |pod: &Value| claim(pod, |link| link == "eth0");
        assert_eq!(claimed(&pod), Some(Ipv4Addr::new(192, 0, 2, 10)));
        for (pointer, value) in [
            ("/hostNetwork", json!(false)),
            ("/containers/0/image", json!("kube-vip/kube-vip-cloud-provider:v1")),
            ("/containers/0/args/0", json!("service")),
            ("/containers/0/env/1/value", json!("false")),
            ("/containers/0/env/2/value", json!("")),
            ("/containers/0/env/3/value", json!("ens18")),
        ] {
            let mut pod = pod.clone();
            *pod.pointer_mut(pointer).unwrap() = value;
            assert_eq!(claimed(&pod), None, "{pointer}");
        }
    }

    #[test]
    fn a_daemon_set_must_tolerate_and_select_the_node() {
        let taint = json!({"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"});
        let node = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"taints": [taint]}});
        let pod = |effect, label| {
            let toleration = json!({"operator": "Exists", "effect": effect});
            json!({"tolerations": [toleration], "nodeSelector": {"a": label}})
        };
        let pods = [pod("NoSchedule", "b"), pod("NoExecute", "b"), pod("NoSchedule", "c")];
        assert_eq!(pods.map(|pod| fits(&pod, &node)), [true, false, false]);
    }
}
