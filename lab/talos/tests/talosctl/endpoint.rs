//! The addresses that control planes share.

use std::net::Ipv4Addr;

use serde_json::json;
use slipway_lab_talos::Node;

use crate::bench::*;

/// Not the bench's load balancer.
const SHARED: u8 = 101;

fn vip(address: Ipv4Addr, link: &str) -> String {
    let name = address.to_string();
    json!({"apiVersion": "v1alpha1", "kind": "Layer2VIPConfig", "name": name, "link": link})
        .to_string()
}

async fn closes(node: &Node, address: Ipv4Addr, port: u16) {
    eventually(node, async || expect(is_open(address, port), |open| !open)).await;
}

#[tokio::main(flavor = "current_thread")]
pub async fn a_vip_serves_the_talos_api_on_one_control_plane_with_a_healthy_etcd() {
    let bench = Bench::new(NO_KUBERNETES).await;
    let shared = bench.address(SHARED);
    let config = bench.patch("controlplane.yaml", &vip(shared, "eth0")).await;
    let (first, second) = tokio::join!(bench.node(2, &config), bench.node(3, &config));
    let is_held_by = async |node: &Node, name: &str| {
        let ask = format!("get hostname -e {shared} -n {shared}");
        let is_named = |table: &String| table.contains(name);
        eventually(node, async || expect(bench.run("talosctl", &ask).await?, is_named)).await;
    };
    assert!(!is_open(shared, 50000));

    bench.talosctl(&first, "bootstrap").await.unwrap();
    is_held_by(&first, "node2").await;
    bench.members_become(&first, &["node2", "node3"]).await;
    says(bench.talosctl(&first, "get addresses").await, &format!("eth0/{shared}/32"));
    assert!(!is_open(shared, 6443), "no API server runs");

    bench.apply(&first, "controlplane.yaml", &vip(shared, "eth1")).await;
    is_held_by(&second, "node3").await;
    first.power_off().await;
    closes(&second, shared, 50000).await;
}

#[tokio::main(flavor = "current_thread")]
pub async fn an_unclaimed_endpoint_is_silent_until_kube_vip_or_a_vip_claims_it() {
    let bench = Bench::new(KUBERNETES).await;
    let shared = bench.address(SHARED);
    let endpoint =
        json!({"cluster": {"controlPlane": {"endpoint": format!("https://{shared}:6443")}}});
    let config = bench.patch("controlplane.yaml", &endpoint.to_string()).await;
    let node = bench.cluster(2, &config).await;
    let own = format!("-s https://{}:6443", node.address());
    bench.field_becomes(&node, &format!("node node2 {own}"), READY, "True").await;
    assert!(!is_open(shared, 6443));
    let answers = || eventually(&node, async || bench.run("kubectl", "get node node2").await);

    let settings = [("address", &*shared.to_string()), ("cp_enable", "true"), ("vip_arp", "true")]
        .map(|(name, value)| json!({"name": name, "value": value}));
    let container = json!({"name": "a", "image": "kube-vip", "args": ["manager"], "env": settings});
    let pod = json!({"hostNetwork": true, "containers": [container],
        "tolerations": [{"operator": "Exists"}]});
    let metadata = json!({"name": "kube-vip", "namespace": "kube-system", "labels": {"a": "b"}});
    let set = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata, "spec": {
        "selector": {"matchLabels": {"a": "b"}}, "template": {"metadata": metadata, "spec": pod}}});
    bench.write("set.json", &set.to_string());
    bench.run("kubectl", &format!("create -f set.json {own}")).await.unwrap();
    answers().await;
    bench.run("kubectl", &format!("delete -f set.json {own}")).await.unwrap();
    closes(&node, shared, 6443).await;

    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod});
    for claim in [json!({"machine": {"pods": [pod]}}).to_string(), vip(shared, "eth0")] {
        bench.apply(&node, &config, &claim).await;
        answers().await;
        bench.talosctl(&node, &format!("apply-config -f {config}")).await.unwrap();
        closes(&node, shared, 6443).await;
    }
}
