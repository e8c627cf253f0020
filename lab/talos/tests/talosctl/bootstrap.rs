use std::time::Duration;

use slipway_lab_talos::Mode;

use crate::bench::*;

const FOR_EVER: Duration = Duration::from_secs(3600);

#[tokio::main(flavor = "current_thread")]
pub async fn each_bootstrap_cancels_the_pull_and_starts_etcd_again() {
    let bench = Bench::new(NO_KUBERNETES).await;
    bench.fleet.set_pull_time("etcd", FOR_EVER);
    let node = bench.node(2, "controlplane.yaml").await;
    for _ in 0..2 {
        bench.service_is(&node, "etcd", "Preparing ?").await;
        bench.talosctl(&node, "bootstrap").await.unwrap();
    }
    let log = bench.talosctl(&node, "logs machined").await.unwrap();
    assert_eq!(log.matches("context canceled").count(), 2, "{log}");
    assert_eq!(log.matches("service[etcd](Finished): Bootstrap requested").count(), 2, "{log}");
    says(Ok(bench.event(&node, "Bootstrap requested").await), "FINISHED");
    assert_eq!((node.bootstraps(), node.clusters_bootstrapped()), (2, 0));
    fails_with(bench.get(&node, "etcdmember local").await, "doesn't exist");

    bench.fleet.set_pull_time("etcd", Duration::ZERO);
    bench.talosctl(&node, "bootstrap").await.unwrap();
    bench.service_is(&node, "etcd", "Running OK").await;
    let member = bench.get(&node, "etcdmember local").await.unwrap();
    says(bench.talosctl(&node, "etcd members").await, member["memberID"].as_str().unwrap());
    says(bench.talosctl(&node, "logs etcd").await, "etcd Version");
}

#[tokio::main(flavor = "current_thread")]
pub async fn a_missing_image_fails_etcd_until_the_next_bootstrap() {
    let bench = Bench::new(NO_KUBERNETES).await;
    bench.fleet.remove_image("etcd");
    let node = bench.node(2, "controlplane.yaml").await;
    bench.talosctl(&node, "bootstrap").await.unwrap();
    bench.service_is(&node, "etcd", "Failed ?").await;
    says(bench.talosctl(&node, "service etcd").await, "etcd:v3.6.8: not found");
    fails_with(
        bench.talosctl(&node, "image pull --namespace system etcd:v3.6.8").await,
        "NotFound",
    );

    bench.fleet.restore_image("etcd");
    bench.talosctl(&node, "image pull --namespace system etcd:v3.6.8").await.unwrap();
    bench.service_is(&node, "etcd", "Failed ?").await;
    // What has been pulled needs no registry.
    bench.fleet.remove_image("etcd");
    bench.talosctl(&node, "bootstrap").await.unwrap();
    bench.members_become(&node, &["node2"]).await;
}

#[tokio::main(flavor = "current_thread")]
pub async fn nothing_starts_until_the_time_is_in_sync() {
    let bench = Bench::new(NO_KUBERNETES).await;
    bench.fleet.set_time_server_reachable(bench.address(2), false);
    let node = bench.node(2, "controlplane.yaml").await;
    for service in ["service etcd", "service kubelet"] {
        bench.shows(&node, service, "Waiting for time sync").await;
    }
    says(bench.talosctl(&node, "get machinestatus -o yaml").await, "time is not synced");
    fails_with(bench.talosctl(&node, "bootstrap").await, "time is not in sync yet");

    bench.apply(&node, "controlplane.yaml", "machine: {time: {disabled: true}}").await;
    bench.service_is(&node, "etcd", "Preparing ?").await;
}

#[tokio::main(flavor = "current_thread")]
pub async fn an_upload_during_a_restore_crashes_the_machine() {
    let bench = Bench::new(NO_KUBERNETES).await;
    let config = bench.patch("controlplane.yaml", "cluster: {discovery: {enabled: false}}").await;
    let (source, node) = tokio::join!(bench.cluster(2, &config), bench.node(3, &config));
    bench.talosctl(&source, "etcd snapshot db").await.unwrap();

    let (boots, restore) = (node.boots(), "bootstrap --recover-from db");
    let again = async {
        restore_begins(&node).await;
        node.call_machined("/machine.MachineService/EtcdRecover", Vec::new()).await.unwrap_err();
    };
    tokio::join!(bench.talosctl(&node, restore), again).0.ok();
    boots_reach(&node, boots + 1).await;
    assert_eq!(
        (node.snapshot_uploads(), node.machined_crashes(), node.clusters_bootstrapped()),
        (2, 1, 0)
    );

    bench.service_is(&node, "etcd", "Preparing ?").await;
    says(bench.talosctl(&node, "ls /var/lib/etcd.snapshot").await, "etcd.snapshot");
    bench.talosctl(&node, restore).await.unwrap();
    bench.members_become(&node, &["node3"]).await;
}

#[tokio::main(flavor = "current_thread")]
pub async fn a_power_cut_as_the_port_closes_undoes_a_reset() {
    let bench = Bench::new(NO_KUBERNETES).await;
    let node = bench.node(2, "controlplane.yaml").await;
    let cut = async {
        reaches(&node, Mode::Booting).await;
        node.power_off().await;
    };
    let reset = bench.talosctl(&node, "reset --graceful=false --reboot --wait=false");
    tokio::join!(reset, cut).0.unwrap();
    assert!(node.applied_config().is_some());
}
