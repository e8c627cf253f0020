//! Members that come and go.

use slipway_lab_talos::{Mode, Node};

use crate::bench::*;

async fn member_id(bench: &Bench, node: &Node) -> String {
    let table = bench.talosctl(node, "etcd status").await.unwrap();
    table.lines().nth(1).unwrap().split_whitespace().nth(1).unwrap().to_owned()
}

#[tokio::test]
#[ignore = "long: run by make soak"]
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
