use serde_json::{Value, json};
use slipway_lab_talos::Node;

use crate::bench::*;

async fn list(bench: &Bench, node: &Node, what: &str, field: &str) -> Vec<String> {
    let output = bench.talosctl(node, &format!("get {what} -o json")).await.unwrap();
    let resources = serde_json::Deserializer::from_str(&output).into_iter::<Value>();
    let field = |resource: Value| resource["metadata"][field].to_string().replace('"', "");
    resources.map(|resource| field(resource.unwrap())).collect()
}

#[tokio::main(flavor = "current_thread")]
pub async fn addresses_and_disks_are_listed_in_maintenance_mode() {
    let bench = Bench::new(NO_KUBERNETES).await;
    let node = bench.machine(2).await;
    let own = format!("eth0/{}/24", node.address());
    let ids = list(&bench, &node, "addresses --insecure", "id").await;
    assert_eq!(ids, [&own, "lo/127.0.0.1/8", "lo/::1/128"]);
    assert!(list(&bench, &node, "members --insecure", "id").await.is_empty());

    let disk = bench.get(&node, "disks --insecure").await.unwrap();
    assert_eq!((&disk["pretty_size"], &disk["sector_size"]), (&json!("43 GB"), &json!(512)));
    let by_link = json!({"machine": {"install": {"disk": disk["symlinks"][0]}}});
    bench.install(&node, &bench.patch("controlplane.yaml", &by_link.to_string()).await).await;
}

#[tokio::main(flavor = "current_thread")]
pub async fn members_manifests_and_versions_follow_the_config() {
    let bench = Bench::new(NO_KUBERNETES).await;
    let (node, worker) =
        tokio::join!(bench.node(2, "controlplane.yaml"), bench.node(3, "worker.yaml"));
    assert_eq!(list(&bench, &worker, "members", "id").await, ["node2", "node3"]);
    let member = bench.get(&node, "member node3").await.unwrap();
    assert_eq!(member["machineType"], "worker");
    assert_eq!(member["addresses"], json!([worker.address()]));
    assert!(list(&bench, &worker, "manifests", "id").await.is_empty());
    assert_eq!(list(&bench, &node, "manifests", "id").await[2], "10-kube-proxy");
    assert_eq!(list(&bench, &node, "apiserverconfigs", "version").await, ["1"]);

    let apply = async |patch| {
        let config = bench.patch("controlplane.yaml", patch).await;
        bench.talosctl(&node, &format!("apply-config -f {config}")).await.unwrap();
    };
    apply("cluster: {discovery: {enabled: false}, proxy: {disabled: true}, apiServer: {certSANs: [a]}}").await;
    assert!(list(&bench, &node, "members", "id").await.is_empty());
    assert_eq!(list(&bench, &node, "manifests", "id").await.len(), 2);
    assert_eq!(list(&bench, &node, "apiserverconfigs", "version").await, ["1"]);
    apply("cluster: {apiServer: {env: {A: b}}}").await;
    let versions = async || list(&bench, &node, "apiserverconfigs", "version").await;
    eventually(&node, async || expect(versions().await, |seen| seen == &["2"])).await;
}
