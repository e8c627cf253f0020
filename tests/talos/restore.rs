//! A cluster that loses the disk of its only control plane.

use slipway_lab::talos::Mode;

use crate::bootstrap::SLOW_PULL;
use crate::cluster::{Cluster, NODES, resource};
use crate::story::step;
use crate::support::Cli;

const RESTORE: &str = "restore_snapshot = \"saved.snapshot\"";

#[test]
fn a_cluster_that_lost_every_disk_is_restored_and_never_silently_emptied() {
    let cluster = Cluster::planned(Cli::Tofu, NODES, &[11]);
    cluster.world.lab().talos().set_pull_time("etcd", SLOW_PULL);
    step(&cluster, a_slow_pull_of_etcd_gets_one_bootstrap);
    cluster.kubectl("create secret generic kept --from-literal=a=b");
    cluster.talosctl(11, &["etcd", "snapshot", "saved.snapshot"]).ok();
    step(&cluster, a_snapshot_that_goes_unused_is_an_error);
    step(&cluster, replacing_the_only_control_plane_is_refused);
    cluster.set_hosts(&[11, 21]);
    cluster.apply();
    step(&cluster, a_blank_control_plane_needs_a_snapshot_also_beside_a_new_one);
    step(&cluster, the_snapshot_is_uploaded_once_however_slow_the_pull);
    step(&cluster, a_worker_that_the_snapshot_lacks_has_a_node_again);
    step(&cluster, an_empty_cluster_is_made_only_with_consent);
}

fn a_slow_pull_of_etcd_gets_one_bootstrap(cluster: &Cluster) {
    cluster.apply();
    cluster.log_in();
    assert_eq!(cluster.machine(11).bootstraps(), 1);
}

fn replacing_the_only_control_plane_is_refused(cluster: &Cluster) {
    let replace = format!("-replace={}", resource(11));
    cluster.run(&["plan", &replace]).fails_with("would destroy the cluster's data");
}

fn a_snapshot_that_goes_unused_is_an_error(cluster: &Cluster) {
    cluster.add(RESTORE);
    cluster.try_apply().fails_with("`restore_snapshot` was not used");
    cluster.edit(RESTORE, "");
}

fn a_blank_control_plane_needs_a_snapshot_also_beside_a_new_one(cluster: &Cluster) {
    cluster.rebuild(11);
    cluster.set_hosts(&[11, 12, 21]);
    cluster.try_apply().fails().says("This plan would start an empty cluster");
    cluster.set_hosts(&[11, 21]);
    cluster.try_apply().fails().says("set `restore_snapshot`");
    assert_eq!(cluster.calls("Bootstrap").len(), 1);
}

fn the_snapshot_is_uploaded_once_however_slow_the_pull(cluster: &Cluster) {
    cluster.add(RESTORE);
    cluster.try_apply().ok().never_says("new, empty cluster");
    cluster.kubectl("get secret kept -o jsonpath={.data.a}").says("Yg==");
    let machine = cluster.machine(11);
    assert_eq!((machine.snapshot_uploads(), machine.machined_crashes()), (1, 0));
}

fn a_worker_that_the_snapshot_lacks_has_a_node_again(cluster: &Cluster) {
    assert_eq!(cluster.calls("ServiceRestart").len(), 1);
    cluster.kubectl("wait node/n21 --for=create --timeout=60s");
}

fn an_empty_cluster_is_made_only_with_consent(cluster: &Cluster) {
    cluster.edit(RESTORE, "allow_cluster_rebuild = true");
    cluster.add("machine_id = \"old\"");
    cluster.apply();
    cluster.edit("\"old\"", "each.key == \"11\" ? \"new\" : \"old\"");
    let rebuilt = cluster.try_apply().ok().says("makes a new, empty cluster");
    cluster.saved_snapshot(&rebuilt, ".snapshot");
    // The worker's Node went with the old cluster.
    cluster.apply();
    assert_eq!(cluster.node_names(), ["n11", "n21"]);
    cluster.kubectl("get secrets").says("No resources found");
    assert_eq!(cluster.machine(21).mode(), Mode::Configured);
}
