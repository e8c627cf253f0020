//! The start of a cluster, where pulls are slow or fail.

use std::time::Duration;

use crate::cluster::{Cluster, NODES};
use crate::peer::PEER;
use crate::support::{Cli, until};

/// Many of our polls.
const SLOW_PULL: Duration = Duration::from_secs(6);

fn with_slow_pull(hcl: &str) -> Cluster {
    let cluster = Cluster::planned(Cli::Tofu, hcl, &[11]);
    cluster.world.lab().talos().set_pull_time("etcd", SLOW_PULL);
    cluster
}

#[test]
fn a_slow_pull_of_etcd_gets_one_bootstrap() {
    for hcl in [NODES, PEER] {
        let cluster = with_slow_pull(hcl);
        cluster.try_apply().ok();
        assert_eq!(cluster.machine(11).bootstraps(), 1);
    }
}

#[test]
fn a_bootstrap_is_sent_again_only_after_a_reboot() {
    let cluster = with_slow_pull(NODES);
    cluster.world.lab().talos().set_pull_time("etcd", SLOW_PULL * 100);
    let machine = cluster.machine(11);
    let mut first = cluster.start_apply();
    first.interrupt_once(|| machine.bootstraps() > 0);
    first.finish();

    let arguments = ["TF_LOG_PROVIDER=info", "tofu", "apply", "-auto-approve"];
    let second = cluster.spawn("env", &arguments);
    let is_watching = || second.stderr().contains("etcd to start") || machine.bootstraps() > 1;
    cluster.world.wait(until("the second apply to watch", is_watching));
    assert_eq!(machine.bootstraps(), 1);

    cluster.power_off(11);
    cluster.world.lab().talos().set_pull_time("etcd", SLOW_PULL / 3);
    cluster.world.wait(machine.power_on());
    second.finish().ok();
    assert_eq!((machine.bootstraps(), cluster.times_founded()), (2, 1));
}

#[test]
fn a_snapshot_is_uploaded_once_however_slow_the_pull() {
    let cluster = Cluster::running(Cli::Tofu, &[11]);
    cluster.kubectl("create configmap kept");
    cluster.talosctl(11, &["etcd", "snapshot", "saved.snapshot"]).ok();
    cluster.rebuild(11);
    cluster.world.lab().talos().set_pull_time("etcd", SLOW_PULL);
    cluster.add("restore_snapshot = \"saved.snapshot\"");
    cluster.apply();
    let machine = cluster.machine(11);
    assert_eq!((machine.snapshot_uploads(), machine.machined_crashes()), (1, 0));
    cluster.kubectl("get configmap kept");
}

#[test]
fn a_missing_image_of_etcd_ends_the_wait_with_the_error_of_its_pull() {
    for (hcl, hosts) in [(NODES, &[11, 12, 13][..]), (PEER, &[11])] {
        let cluster = Cluster::planned(Cli::Tofu, hcl, hosts);
        cluster.world.lab().talos().remove_image("etcd");
        let failed = cluster.try_apply().says("etcd is Failed").says("failed to pull image");
        assert_eq!(failed.never_says("gave up").code, Some(1));
        assert_eq!(cluster.calls("Bootstrap").len(), 1);
        if hcl == PEER {
            cluster.world.lab().talos().restore_image("etcd");
            cluster.apply();
            assert_eq!(cluster.times_founded(), 1);
        }
    }
}

#[test]
fn a_wait_for_a_node_without_a_time_server_names_that() {
    let hcl = NODES.replace("create = \"150s\"", "create = \"15s\"");
    let cluster = Cluster::planned(Cli::Tofu, &hcl, &[]);
    let lab = cluster.world.lab();
    lab.talos().set_time_server_reachable(lab.address(11), false);
    cluster.set_hosts(&[11]);
    cluster.try_apply().fails_with("time is not synced");
}
