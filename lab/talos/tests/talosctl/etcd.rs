use slipway_lab_talos::{Mode, Node};

use crate::bench::*;

async fn member_id(bench: &Bench, node: &Node) -> String {
    let table = bench.talosctl(node, "etcd status").await.unwrap();
    table.lines().nth(1).unwrap().split_whitespace().nth(1).unwrap().to_owned()
}

async fn has_data(bench: &Bench, node: &Node) -> bool {
    bench.talosctl(node, "ls /var/lib/etcd").await.unwrap().contains("member")
}

#[tokio::test]
async fn a_second_fresh_node_founds_a_second_cluster() {
    let bench = Bench::new(NO_KUBERNETES).await;
    // Without discovery, neither joins the other first.
    let config = bench.patch("controlplane.yaml", "cluster: {discovery: {enabled: false}}").await;
    let (first, second) = tokio::join!(bench.node(2, &config), bench.node(3, &config));
    bench.service_is(&first, "kubelet", "Failed ?").await;
    console_shows(&first, "the lab has Kubernetes v1.33.4").await;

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

#[tokio::test]
async fn members_join_are_replaced_and_leave() {
    let bench = Bench::new(NO_KUBERNETES).await;
    let config = "controlplane.yaml";
    let (first, second, third) =
        tokio::join!(bench.node(2, config), bench.node(3, config), bench.node(4, config));
    let all = ["node2", "node3", "node4"];
    bench.talosctl(&first, "bootstrap").await.unwrap();
    bench.members_become(&first, &all).await;
    fails_with(bench.talosctl(&third, "bootstrap").await, "AlreadyExists");

    let stale = member_id(&bench, &third).await;
    third.wipe().await.unwrap();
    reaches(&third, Mode::Maintenance).await;
    let renamed = bench
        .patch(config, "{apiVersion: v1alpha1, kind: HostnameConfig, auto: 'off', hostname: new}")
        .await;
    bench.install(&third, &renamed).await;
    console_shows(&third, "error adding member").await;
    assert_eq!(bench.members(&first).await.unwrap(), all);

    third.wipe().await.unwrap();
    reaches(&third, Mode::Maintenance).await;
    bench.install(&third, config).await;
    bench.service_is(&third, "etcd", "Running OK").await;
    assert_ne!(member_id(&bench, &third).await, stale);
    bench.members_become(&first, &all).await;

    bench.talosctl(&first, "etcd forfeit-leadership").await.unwrap();
    bench.talosctl(&first, "etcd leave").await.unwrap();
    bench.service_is(&first, "etcd", "Finished Fail").await;
    bench.members_become(&second, &all[1..]).await;
    let upgrade = "upgrade --image installer:v1.12.7 --wait=false";
    fails_with(bench.talosctl(&second, upgrade).await, "etcd member count(2) is insufficient");

    let remove = format!("etcd remove-member {}", member_id(&bench, &third).await);
    eventually(&second, async || bench.talosctl(&second, &remove).await).await;
    bench.members_become(&second, &["node3"]).await;
    assert_eq!([first, second, third].map(|node| node.clusters_bootstrapped()), [1, 0, 0]);
}

#[tokio::test]
async fn a_key_that_is_not_the_cas_fails_the_service() {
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
