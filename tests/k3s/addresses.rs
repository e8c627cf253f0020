//! Servers that are declared at another address or port than those that k3s would take.

use crate::by_hand::put;
use crate::cluster::{Cluster, NEW, OLD, etcdctl, voters};
use crate::story::step;
use crate::support::Cli;
use crate::support::hosts::Shell;

#[test]
#[ignore = "needs root"]
fn servers_join_at_a_second_address_and_behind_a_floating_one() {
    let cluster = Cluster::planned(Cli::Tofu, &[11]);
    cluster.edit("\"NET.${host}\"", "\"NET.1${host}\"");
    cluster.edit("\"NET.${each.key}\"", "\"NET.1${each.key}\"");
    let mirror = cluster.world.hosts().release_url();
    cluster.add("server", &format!("proxy = {{ url = \"{mirror}\" }}"));
    step(&cluster, a_second_address_is_given_to_etcd_which_is_reached_without_forwarding);
    step(&cluster, the_plan_knows_where_the_member_listens);
    let floating = cluster.world.lab().address(112);
    let _floating =
        cluster.world.wait(cluster.host(12).forward_from(floating, &[22, 6443])).unwrap();
    step(&cluster, a_server_behind_a_floating_address_joins_and_restarts_no_other);
    step(&cluster, a_refused_restart_is_taken_back_and_a_lost_address_file_returns);
}

fn a_second_address_is_given_to_etcd_which_is_reached_without_forwarding(cluster: &Cluster) {
    let (host, world) = (cluster.host(11), &cluster.world);
    host.wait_for_cloud_init();
    world.wait(host.add_address(world.lab().address(111))).unwrap();
    put(&host, "/etc/ssh/sshd_config.d/00-test.conf", "AllowTcpForwarding no");
    host.sh("systemctl restart ssh; iptables -A INPUT -s 198.18.77.1 -p tcp --dport 2379 -j DROP")
        .ok();
    cluster.apply();
    assert!(etcdctl(&host, "member list").contains("https://198.18.77.111:2380"));
}

fn the_plan_knows_where_the_member_listens(cluster: &Cluster) {
    let config = "config = \"node-ip: NET.11\"";
    cluster.add("server", config);
    cluster.run(&["plan"]).fails_with("Put 198.18.77.111 first in `node-ip`");
    cluster.edit(config, "");
}

fn a_server_behind_a_floating_address_joins_and_restarts_no_other(cluster: &Cluster) {
    let (started, host) = (cluster.last_outage(11), cluster.host(12));
    cluster.set_hosts(&[11, 12]);
    cluster.apply().never_says("restarts k3s on");
    assert_eq!(voters(&host), ["n11", "n12"]);
    assert_eq!(cluster.last_outage(11), started);
}

fn a_refused_restart_is_taken_back_and_a_lost_address_file_returns(cluster: &Cluster) {
    let (proxy, exempting) = ("proxy = { url", "proxy = { no_proxy = [\".lab.test\"], url");
    cluster.edit(proxy, exempting);
    cluster.try_apply().fails().says("etcd has two members");
    cluster.edit(exempting, proxy);

    let (host, file) = (cluster.host(11), "/etc/rancher/k3s/config.yaml.d/00-slipway-node-ip.yaml");
    host.sh(&format!("rm {file}")).ok();
    cluster.apply();
    host.sh(&format!("cat {file}")).ok().says("198.18.77.111");
}

#[test]
#[ignore = "needs root"]
fn a_server_that_is_declared_by_its_name_is_upgraded_on_another_port() {
    let cluster = Cluster::planned(Cli::Tofu, &[11]);
    cluster.edit("\"NET.${host}\"", "\"n${host}\"");
    cluster.add("server", "address = \"n${each.key}\"");
    cluster.add("cluster", "config = \"https-listen-port: 7443\"");
    cluster.apply();
    let host = cluster.host(11);
    host.sh("getent ahostsv4 n11").says("127.0.1.1");

    cluster.edit(OLD, NEW);
    cluster.apply();
    host.sh("k3s etcd-snapshot ls").says("127.0.0.1:6443: connect: connection refused");
    host.sh("k3s etcd-snapshot ls --etcd-server https://127.0.0.1:7443").says("pre-upgrade");
}

mod soak {
    use super::*;

    #[test]
    #[ignore = "long: run by make soak"]
    fn a_wait_for_an_etcd_that_is_out_of_reach_says_why() {
        let cluster = Cluster::running(Cli::Tofu, &[11]);
        let host = cluster.host(11);
        put(&host, "/etc/ssh/sshd_config.d/00-test.conf", "AllowTcpForwarding no");
        put(&host, "/usr/local/bin/bash", "#!/bin/sh\n[ $(id -u) = 0 ] && exec /bin/bash \"$@\"");
        let closed = "-s 198.18.77.1 -p tcp --dport 2379 -j REJECT --reject-with tcp-reset";
        host.sh(&format!("systemctl restart ssh; iptables -A INPUT {closed}")).ok();
        cluster.edit("update = \"240s\"", "update = \"15s\"");
        cluster.add("server", "labels = { a = \"b\" }");
        cluster.try_apply().fails_with("etcd on 198.18.77.11").says("refused");
    }
}
