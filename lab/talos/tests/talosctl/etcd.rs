use slipway_lab_talos::Node;

use crate::bench::*;

async fn has_data(bench: &Bench, node: &Node) -> bool {
    bench.talosctl(node, "ls /var/lib/etcd").await.unwrap().contains("member")
}

#[tokio::main(flavor = "current_thread")]
pub async fn a_second_fresh_node_bootstraps_a_second_cluster() {
    let bench = Bench::new(NO_KUBERNETES).await;
    // Without discovery, neither joins the other first.
    let config = bench.patch("controlplane.yaml", "cluster: {discovery: {enabled: false}}").await;
    let (first, second) = tokio::join!(bench.node(2, &config), bench.node(3, &config));
    bench.service_is(&first, "kubelet", "Failed ?").await;
    console_shows(&first, "there is no such release").await;

    for (node, name) in [(&first, "node2"), (&second, "node3")] {
        bench.service_is(node, "etcd", "Preparing ?").await;
        assert!(!has_data(&bench, node).await);
        bench.talosctl(node, "bootstrap").await.unwrap();
        bench.members_become(node, &[name]).await;
        assert!(has_data(&bench, node).await);
        fails_with(bench.talosctl(node, "bootstrap").await, "AlreadyExists");
        assert_eq!(node.clusters_bootstrapped(), 1);
    }

    fails_with(bench.talosctl(&first, "etcd forfeit-leadership").await, "only one member");
    fails_with(bench.talosctl(&first, "etcd remove-member 1234").await, "NotFound");
    bench.talosctl(&first, "reset --reboot --wait=false").await.unwrap();
    console_shows(&first, "the reset failed, and nothing was wiped").await;
    bench.service_is(&first, "etcd", "Running OK").await;
}

#[tokio::main(flavor = "current_thread")]
pub async fn a_key_that_is_not_the_cas_fails_the_service() {
    let bench = Bench::new(NO_KUBERNETES).await;
    let documents: Vec<serde_json::Value> =
        serde_saphyr::from_multiple(&bench.read("controlplane.yaml")).unwrap();
    let patch = serde_json::json!({"cluster": {"etcd": {"ca": {
        "crt": documents[0]["cluster"]["etcd"]["ca"]["crt"],
        "key": documents[0]["cluster"]["ca"]["key"],
    }}}});
    let node = bench.node(2, &bench.patch("controlplane.yaml", &patch.to_string()).await).await;
    bench.service_is(&node, "etcd", "Failed ?").await;
    console_shows(&node, "cluster.etcd.ca: x509: provided PrivateKey doesn't match").await;
}
