//! A cluster that grows, is upgraded, shrinks and is destroyed.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use crate::cluster::{CONTROL_PLANES, Cluster};
use crate::story::step;
use crate::support::Cli;

const ALL: [u8; 4] = [11, 12, 13, 21];
const SURVIVORS: [u8; 1] = [13];

#[test]
fn a_cluster_grows_is_upgraded_and_shrinks() {
    let mut cluster = Cluster::running(Cli::Tofu, &[11]);
    cluster.set_env("TF_LOG_PROVIDER", "info");
    step(&cluster, nodes_join_and_each_control_plane_waits_for_its_own_api_server);
    step(&cluster, a_skipped_release_a_downgrade_and_skew_are_refused);
    step(&cluster, talos_and_kubernetes_are_upgraded_one_node_at_a_time);
    step(&cluster, the_upgrade_has_left_one_private_snapshot);
    step(&cluster, a_removal_that_is_killed_at_each_step_is_finished_by_the_next_apply);
    step(&cluster, talos_1_13_is_upgraded_through_its_newer_api);
    step(&cluster, a_destroy_wipes_every_node);
}

fn nodes_join_and_each_control_plane_waits_for_its_own_api_server(cluster: &Cluster) {
    cluster.world.lab().talos().set_pull_time("kube-apiserver:v1.33", Duration::from_secs(3));
    cluster.set_hosts(&ALL);
    cluster.loses_no_write(|| {
        cluster.try_apply().ok();
        cluster.assert_api_servers_ready(&CONTROL_PLANES);
    });
    cluster.assert_settled();
    assert_eq!(cluster.members(13), ["n11", "n12", "n13"]);
    assert_eq!(cluster.node_names(), ["n11", "n12", "n13", "n21"]);
}

fn a_skipped_release_a_downgrade_and_skew_are_refused(cluster: &Cluster) {
    let ahead = "each.key == \"21\" ? \"v1.34.3\" : \"v1.33.4\"";
    for (old, new, refusal) in [
        ("v1.33.4", "v1.35.0", "skips a minor release"),
        ("v1.33.4", "v1.33.1", "is a downgrade"),
        ("\"v1.33.4\"", ahead, "Unsupported version skew"),
        ("v1.12.6", "v1.14.0", "skips a minor release"),
    ] {
        cluster.edit(old, new);
        cluster.run(&["plan"]).fails().says(refusal);
        cluster.edit(new, old);
    }
}

fn talos_and_kubernetes_are_upgraded_one_node_at_a_time(cluster: &Cluster) {
    cluster.edit("v1.12.6", "v1.13.2");
    cluster.edit("v1.33.4", "v1.34.3");
    let mut log = String::new();
    cluster.loses_no_write(|| {
        let apply = || log = cluster.try_apply().ok().says("plan reboots node").stderr;
        let watch = || assert_eq!(cluster.most_down_during(&ALL, apply), 1);
        assert_eq!(cluster.most_api_servers_down_during(&CONTROL_PLANES, watch), 1);
    });
    cluster.assert_settled();

    let changed = |host| log.find(&format!("{}: applying the change", cluster.address(host)));
    let at = ALL.map(|host| changed(host).unwrap());
    assert!(log.find("saving an etcd snapshot").unwrap() < *at.iter().min().unwrap());
    assert!(at[..3].iter().max() < at[3..].iter().min(), "{log}");
    assert_runs_talos(cluster, &ALL, "v1.13.2");
    assert_eq!((cluster.calls("Upgrade").len(), cluster.calls("Pull").len()), (ALL.len(), 0));
    assert_eq!(cluster.nodes("status.nodeInfo.kubeletVersion"), ["v1.34.3"; 4]);
    for host in 11..=13 {
        let server = format!("--server=https://{}:6443", cluster.address(host));
        cluster.kubectl(&format!("get --raw /version {server}")).says("v1.34.3");
    }
    cluster.kubectl("get -n kube-system daemonset kube-proxy -o yaml").says("kube-proxy:v1.34.3");
}

fn the_upgrade_has_left_one_private_snapshot(cluster: &Cluster) {
    let files = std::fs::read_dir(cluster.path("etcd-snapshots")).unwrap().map(Result::unwrap);
    let saved: Vec<_> = files.filter(|it| it.file_name() != ".gitignore").collect();
    assert_eq!(saved.len(), 1);
    assert_eq!(saved[0].metadata().unwrap().permissions().mode() & 0o077, 0);
    cluster.exec("etcdctl", &["snapshot", "status", saved[0].path().to_str().unwrap()]).ok();
}

fn a_removal_that_is_killed_at_each_step_is_finished_by_the_next_apply(cluster: &Cluster) {
    cluster.run_pod_on("n21");
    cluster.set_hosts(&SURVIVORS);
    cluster.run(&["plan"]).ok().says("A reset wipes the node's config and /var");
    cluster.loses_no_write(|| {
        cluster.apply_killed_at_every_step(&["draining", "removing", "deleting", "wiping"]);
    });
    assert_eq!(cluster.members(13), ["n13"]);
    assert_eq!(cluster.node_names(), ["n13"]);
    cluster.kubectl("get pods").says("No resources found");
    [11, 12, 21].into_iter().for_each(|host| cluster.await_maintenance(host));
}

fn talos_1_13_is_upgraded_through_its_newer_api(cluster: &Cluster) {
    cluster.edit("v1.13.2", "v1.13.9");
    let apply = || drop(cluster.apply().says("plan reboots node"));
    assert_eq!(cluster.most_down_during(&SURVIVORS, apply), 1);
    assert_runs_talos(cluster, &SURVIVORS, "v1.13.9");
    assert_eq!(cluster.calls("Upgrade").len(), ALL.len() + SURVIVORS.len());
    // The second call finds the installer on the node.
    assert_eq!(cluster.calls("Pull").len(), 2 * SURVIVORS.len());
}

fn a_destroy_wipes_every_node(cluster: &Cluster) {
    cluster.destroy();
    SURVIVORS.into_iter().for_each(|host| cluster.await_maintenance(host));
    assert_eq!(cluster.calls("Bootstrap").len(), 1);
}

#[track_caller]
fn assert_runs_talos(cluster: &Cluster, hosts: &[u8], release: &str) {
    for &host in hosts {
        assert_eq!(cluster.machine(host).installed_release().unwrap().to_string(), release);
    }
    assert_eq!(cluster.nodes("spec.unschedulable"), [""; 0]);
}

mod soak {
    use super::*;

    #[test]
    #[ignore = "long: run by make soak"]
    fn thirty_workers_share_a_for_each_with_their_control_planes() {
        let hosts: Vec<u8> = (11..=13).chain(21..=50).collect();
        let cluster = Cluster::running(Cli::Tofu, &hosts);
        assert_eq!(cluster.node_names().len(), 33);
        cluster.destroy();
    }
}
