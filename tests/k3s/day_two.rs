//! Growing, shrinking, rebuilding, restoring and destroying a running cluster.

use crate::cluster::{Cluster, NEW, OLD, voters};
use crate::support::Cli;
use crate::support::hosts::Shell;

/// Reports 1, 5, 7 and 8.
#[test]
fn one_server_becomes_three_and_then_another_one() {
    let Some(mut cluster) = Cluster::running(Cli::Tofu, &[11]) else { return };
    cluster.set_env("TF_LOG_PROVIDER", "info");
    cluster.loses_no_write(|| {
        // It gets as far as a learner, but the leader cannot reach it.
        let cut_off = cluster.host(13);
        cut_off.wait_for_cloud_init();
        cut_off.sh("iptables -A INPUT -p tcp --dport 2380 -j REJECT; iptables -A OUTPUT -p tcp --dport 2380 -j REJECT").ok();
        cluster.set_hosts(&[11, 13]);
        cluster.edit("create = \"240s\"", "create = \"20s\"");
        cluster.try_apply().fails_with("Cannot create node n13");
        assert_eq!(voters(&cluster.host(11)), ["n11"]);

        cut_off.sh("iptables -F").ok();
        cluster.edit("create = \"20s\"", "create = \"240s\"");
        cluster.set_hosts(&[11, 12, 13, 21, 22]);
        cluster.apply();
        assert_eq!(voters(&cluster.host(13)), ["n11", "n12", "n13"]);
        assert_eq!(cluster.node_names(), ["n11", "n12", "n13", "n21", "n22"]);

        cluster.run_pod_on("n21");
        cluster.set_hosts(&[13, 22]);
        cluster.apply_killed_at_every_step(&["draining", "removing", "deleting", "wiping"]);
    });
    assert_eq!(voters(&cluster.host(13)), ["n13"]);
    assert_eq!(cluster.node_names(), ["n13", "n22"]);
    cluster.kubectl("get pods").says("No resources found");
    assert_eq!([11, 12, 21].map(|host| cluster.is_installed(host)), [false; 3]);

    cluster.destroy();
    assert_eq!([13, 22].map(|host| cluster.is_installed(host)), [false; 2]);
}

/// Reports 1, 3, 4 and 6.
#[test]
fn a_rebuilt_founder_rejoins_and_a_dead_member_is_removed_through_a_peer() {
    let Some(cluster) = Cluster::running(Cli::Terraform, &[11, 12, 13, 21]) else { return };
    let has_founded = |host: &u8| {
        cluster.host(*host).sh("journalctl -u k3s").stdout.contains("etcd cluster initializing")
    };
    let founders: Vec<u8> = (11..=13).filter(has_founded).collect();
    let [founder] = founders[..] else { panic!("{founders:?} have founded a cluster") };
    cluster.loses_no_write(|| {
        for host in [founder, 21] {
            cluster.world.wait(cluster.host(host).wipe()).unwrap();
        }
        cluster.put("rebuilt.auto.tfvars", &format!("rebuilt = [\"{founder}\", \"21\"]"));
        cluster.apply().says("2 added, 0 changed, 2 destroyed");
        assert!(!has_founded(&founder));
        assert_eq!(voters(&cluster.host(founder)), ["n11", "n12", "n13"]);
        assert_eq!(cluster.node_names(), ["n11", "n12", "n13", "n21"]);

        cluster.power_off(13);
        cluster.set_hosts(&[11, 13, 21]);
        cluster.try_apply().says("would break etcd's quorum").says("(n13) is down");
        assert_eq!(voters(&cluster.host(11)), ["n11", "n12", "n13"]);

        cluster.set_hosts(&[11, 12, 14, 21]);
        cluster.apply().says("It was not wiped");
    });
    assert_eq!(voters(&cluster.host(14)), ["n11", "n12", "n14"]);
    assert_eq!(cluster.node_names(), ["n11", "n12", "n14", "n21"]);

    [11, 12].into_iter().for_each(|host| cluster.power_off(host));
    cluster.destroy().says("It was not wiped");
    assert_eq!([14, 21].map(|host| cluster.is_installed(host)), [false; 2]);
}

#[test]
fn a_budget_stops_an_upgrade_but_only_delays_a_removal_at_any_parallelism() {
    let Some(mut cluster) = Cluster::planned(Cli::Terraform, &[11, 21]) else { return };
    cluster.set_env("TF_CLI_ARGS_apply", "-parallelism=1");
    cluster.add("agent", "drain_timeout = \"3s\"");
    cluster.found();
    cluster.kubectl("wait serviceaccount/default --for=create --timeout=60s");
    cluster.run_pod_on("n21");
    cluster.kubectl("wait pod/web --for=condition=Ready");
    cluster.kubectl("create pdb keep --selector=run=web --min-available=1");
    cluster.kubectl("wait pdb/keep --for=jsonpath={.status.currentHealthy}=1");

    cluster.edit(OLD, NEW);
    cluster.try_apply().fails_with("disruption budget keep");
    assert_eq!(cluster.nodes("spec.unschedulable"), [""; 0]);
    assert_eq!(cluster.nodes("status.nodeInfo.kubeletVersion"), [NEW, OLD]);

    cluster.set_hosts(&[11]);
    cluster.apply().says("removed with pods still on it").says("keep");
    assert_eq!(cluster.node_names(), ["n11"]);

    cluster.power_off(11);
    cluster.destroy().says("It was not wiped");
}

#[test]
fn a_lone_server_is_restored_and_moved_but_never_silently_emptied() {
    let Some(cluster) = Cluster::running(Cli::Tofu, &[11]) else { return };
    let host = cluster.host(11);
    cluster.kubectl("create secret generic kept --from-literal=a=b");
    cluster
        .run(&["plan", "-replace=k3s_server.node[\"11\"]"])
        .fails_with("would destroy the cluster's data");

    host.sh("k3s etcd-snapshot save; cp /var/lib/rancher/k3s/server/db/snapshots/* /srv/saved")
        .ok();
    host.sh("systemctl stop k3s; rm -r /var/lib/rancher/k3s/server/db").ok();
    cluster.try_apply().fails_with("No server holds the cluster's data");
    let guide = include_str!("../../docs/day-2.md");
    let restore =
        guide.lines().map(str::trim).find(|line| line.starts_with("k3s server --cluster-reset"));
    host.sh(&restore.unwrap().replace("SNAPSHOT", "/srv/saved")).ok();
    cluster.apply();
    cluster.kubectl("get secret kept -o jsonpath={.data.a}").says("Yg==");

    // The new server is told of no other, and must still find the one that is about to go.
    cluster.edit("https://NET.10:6443", "https://NET.12:6443");
    cluster.apply();
    cluster.set_hosts(&[12]);
    cluster.run(&["apply", "-auto-approve", "-target=k3s_server.node[\"12\"]"]).ok();
    assert_eq!(voters(&cluster.host(12)), ["n11", "n12"]);
    cluster.found();
    assert_eq!(voters(&cluster.host(12)), ["n12"]);
    cluster.kubectl("get secret kept -o jsonpath={.data.a}").says("Yg==");
    assert!(!cluster.is_installed(11));
}
