//! One server that holds all of a cluster's data.

use serde_json::json;

use crate::by_hand;
use crate::cluster::{Cluster, voters};
use crate::story::step;
use crate::support::hosts::Shell;
use crate::support::{Cli, DESTROYS_DATA};

const SERVER: &str = "k3s_server.node[\"11\"]";

#[test]
#[ignore = "needs root"]
fn a_lone_server_is_imported_restored_and_moved_but_never_silently_emptied() {
    let mut cluster = Cluster::planned(Cli::Tofu, &[11]);
    cluster.set_env("TF_LOG_PROVIDER", "info");
    step(&cluster, a_host_that_another_installer_set_up_is_imported);
    step(&cluster, replacing_it_is_refused);
    step(&cluster, without_its_data_it_is_refused_until_it_is_restored_as_the_guide_says);
    step(&cluster, a_new_server_finds_the_one_that_is_about_to_go);
    step(&cluster, a_removal_that_is_killed_at_each_step_is_finished_by_the_next_apply);
    step(&cluster, a_host_keeps_its_role);
}

fn a_host_that_another_installer_set_up_is_imported(cluster: &Cluster) {
    let host = cluster.host(11);
    by_hand::install(&cluster.world, &host, "server --cluster-init --disable traefik");
    by_hand::start(&host, "token: from-before\nnode-label: [zone=a]");
    host.until("kubectl get node n11 && kubectl create secret generic kept --from-literal a=b");

    cluster.add("server", "config = yamlencode({ disable = [\"traefik\"] })");
    cluster.try_apply().fails_with("another cluster's CA");
    cluster.run(&["state", "rm", "k3s_cluster.this", "k3s_kubeconfig.admin"]).ok();
    for address in ["k3s_cluster.this", SERVER] {
        cluster.run(&["import", address, "198.18.77.11"]).ok();
    }
    assert_eq!(cluster.state("k3s_cluster.this")["token"], json!("from-before"));
    cluster.bootstrap().says("1 added, 2 changed, 0 destroyed");
    cluster.kubectl("get secret kept");
}

fn replacing_it_is_refused(cluster: &Cluster) {
    cluster.run(&["plan", &format!("-replace={SERVER}")]).fails_with(DESTROYS_DATA);
}

fn without_its_data_it_is_refused_until_it_is_restored_as_the_guide_says(cluster: &Cluster) {
    let host = cluster.host(11);
    host.sh("k3s etcd-snapshot save; cp /var/lib/rancher/k3s/server/db/snapshots/* /srv/saved")
        .ok();
    host.sh("systemctl stop k3s; rm -r /var/lib/rancher/k3s/server/db").ok();
    cluster.try_apply().fails_with("No control plane holds the cluster's data");
    host.sh(&crate::runbooks::restore_command("/srv/saved")).ok();
    host.sh("systemctl start k3s").ok();
    cluster.apply();
    cluster.kubectl("get secret kept -o jsonpath={.data.a}").says("Yg==");
}

/// It is told of no other.
fn a_new_server_finds_the_one_that_is_about_to_go(cluster: &Cluster) {
    cluster.edit("https://NET.10:6443", "https://NET.12:6443");
    cluster.apply();
    cluster.set_hosts(&[12]);
    cluster.run(&["apply", "-auto-approve", "-target=k3s_server.node[\"12\"]"]).ok();
    assert_eq!(voters(&cluster.host(12)), ["n11", "n12"]);
    cluster.save_output("kubeconfig");
}

fn a_removal_that_is_killed_at_each_step_is_finished_by_the_next_apply(cluster: &Cluster) {
    cluster.run_pod_on("n11");
    cluster.loses_no_write(|| {
        cluster.apply_killed_at_every_step(&["draining", "removing", "deleting", "wiping"]);
    });
    assert_eq!(voters(&cluster.host(12)), ["n12"]);
    cluster.kubectl("get secret kept -o jsonpath={.data.a}").says("Yg==");
    assert!(!cluster.is_installed(11));
    assert_eq!(cluster.node_names(), ["n12"]);
    cluster.kubectl("get pods").says("No resources found");
}

fn a_host_keeps_its_role(cluster: &Cluster) {
    cluster.put("terraform.tfvars", "hosts = [12, 21]");
    cluster.edit("\"NET.${each.key}\"", "\"NET.12\"");
    // Both resources get the error if their plans overlap.
    cluster.try_apply().fails().says("Two nodes have one machine").never_says(DESTROYS_DATA);
    let alone = ["apply", "-auto-approve", "-target=k3s_agent.node"];
    cluster.run(&alone).fails_with("it is a k3s server, and a host has one role");
    cluster
        .host(12)
        .sh("test ! -e /etc/systemd/system/k3s-agent.service; systemctl is-active k3s")
        .ok();
}
