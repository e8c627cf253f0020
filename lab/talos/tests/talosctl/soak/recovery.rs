//! A whole cluster from its snapshot.

use slipway_lab_talos::Mode;

use crate::bench::*;

#[tokio::test]
#[ignore = "long: run by make soak"]
async fn a_snapshot_restores_a_wiped_cluster() {
    let bench = Bench::new(KUBERNETES).await;
    let (node, worker) =
        tokio::join!(bench.cluster(2, "controlplane.yaml"), bench.node(3, "worker.yaml"));
    let create = "create secret generic kept --from-literal=a=b";
    eventually(&node, async || bench.run("kubectl", create).await).await;
    says(bench.talosctl(&node, "etcd snapshot db").await, "snapshot info: hash");
    bench.run("kubectl", "create configmap later").await.unwrap();
    fails_with(bench.talosctl(&worker, "etcd snapshot none").await, "only available on control");
    fails_with(bench.talosctl(&node, "bootstrap --recover-from db").await, "AlreadyExists");

    node.wipe().await.unwrap();
    reaches(&node, Mode::Maintenance).await;
    bench.install(&node, "controlplane.yaml").await;
    bench.service_is(&node, "etcd", "Preparing ?").await;
    bench.talosctl(&node, "bootstrap --recover-from db").await.unwrap();
    bench.members_become(&node, &["node2"]).await;
    bench.field_becomes(&node, "secret kept", "{.data.a}", "Yg==").await;
    fails_with(bench.run("kubectl", "get configmap later").await, "NotFound");
}
