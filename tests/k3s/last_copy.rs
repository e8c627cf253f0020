//! Ordinary edits that would take the only copy of a cluster's data, or a node from its resource.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::cluster::Cluster;
use crate::story::step;
use crate::support::hosts::Shell;
use crate::support::manual::Reader;
use crate::support::{Cli, DESTROYS_DATA, UNKNOWN_ADDRESSES};

const SERVER: &str = "k3s_server.node[\"11\"]";
const AGENT: &str = "k3s_agent.node[\"21\"]";

#[test]
#[ignore = "needs root"]
fn no_edit_takes_the_last_copy_of_etcd_or_anothers_host() {
    let cluster = Cluster::planned(Cli::Tofu, &[11, 21]);
    cluster.put("addresses.tf", UNKNOWN_ADDRESSES);
    cluster.edit("\"NET.${host}\"", "terraform_data.address[host].output");
    cluster.edit("\"NET.${each.key}\"", "terraform_data.address[each.key].output");
    cluster.bootstrap();
    cluster.kubectl("create secret generic kept --from-literal=a=b");
    step(&cluster, a_new_key_whose_address_is_unknown_is_refused);
    step(&cluster, a_taint_is_refused_without_a_refresh);
    step(&cluster, a_renamed_resource_leaves_its_node_joined);
    step(&cluster, create_before_destroy_wipes_nothing);
    step(&cluster, a_server_that_never_joined_is_no_survivor);
    step(&cluster, a_saved_plan_keeps_the_member_that_has_become_the_last);
    step(&cluster, a_new_server_starts_no_empty_cluster_after_a_total_loss);
    step(&cluster, an_earlier_releases_mark_of_a_failed_create_is_kept);
}

fn a_new_key_whose_address_is_unknown_is_refused(cluster: &Cluster) {
    cluster.put("terraform.tfvars", "hosts = [12, 21]");
    cluster.try_apply().fails().says(DESTROYS_DATA);
    cluster.set_hosts(&[11, 21]);
}

fn a_taint_is_refused_without_a_refresh(cluster: &Cluster) {
    cluster.run(&["taint", SERVER]).ok();
    // The agent's plan refuses too, if it runs after the server's state has been opened.
    cluster.run(&["apply", "-auto-approve", "-refresh=false"]).fails().says(DESTROYS_DATA);
    cluster.run(&["untaint", SERVER]).ok();
}

fn a_renamed_resource_leaves_its_node_joined(cluster: &Cluster) {
    cluster.run(&["state", "mv", AGENT, "k3s_agent.old"]).ok();
    cluster.apply().says("1 added");
    assert_eq!(cluster.node_names(), ["n11", "n21"]);
}

fn create_before_destroy_wipes_nothing(cluster: &Cluster) {
    let lifecycle = "lifecycle { create_before_destroy = true }";
    cluster.add("agent", lifecycle);
    let replace = format!("-replace={AGENT}");
    cluster
        .run(&["apply", "-auto-approve", &replace])
        .ok()
        .says("has taken it over")
        .says("was not wiped");
    cluster.edit(lifecycle, "");
    cluster.apply();
}

fn a_server_that_never_joined_is_no_survivor(cluster: &Cluster) {
    cluster.put("terraform.tfvars", "hosts = [11, 12, 21]");
    cluster.edit("create = \"240s\"", "create = \"1s\"");
    cluster.try_apply().fails_with("Cannot create node");
    cluster.edit("create = \"1s\"", "create = \"240s\"");
    cluster.set_hosts(&[11, 12, 21]);
    let replace = format!("-replace={SERVER}");
    cluster.run(&["apply", "-auto-approve", &replace]).fails().says(DESTROYS_DATA);
    cluster.apply();
}

fn a_saved_plan_keeps_the_member_that_has_become_the_last(cluster: &Cluster) {
    cluster.set_hosts(&[12, 21]);
    cluster.plan();
    cluster.kubectl("delete node n12");
    cluster.host(12).sh("k3s-uninstall.sh").ok();
    cluster.run(&["plan"]).fails().says(DESTROYS_DATA);
    let applied = cluster.run(&["apply", "saved.plan"]).fails();
    applied.says("No other control plane is known to hold the cluster's data");
    cluster.host(11).sh("kubectl get secret kept").ok();
}

fn a_new_server_starts_no_empty_cluster_after_a_total_loss(cluster: &Cluster) {
    cluster.host(11).sh("k3s-uninstall.sh").ok();
    cluster.put("terraform.tfvars", "hosts = [11, 12, 13, 21]");
    cluster.try_apply().fails().says("This plan would start an empty cluster");
}

fn an_earlier_releases_mark_of_a_failed_create_is_kept(cluster: &Cluster) {
    let mut state = cluster.state_file();
    let resources = state["resources"].as_array_mut().unwrap().iter_mut();
    for resource in resources.filter(|it| it["type"] == "k3s_server") {
        let private = BASE64_STANDARD.encode(r#"{"slipway_never_joined":"dHJ1ZQ=="}"#);
        resource["instances"][0]["private"] = private.into();
    }
    cluster.put("terraform.tfstate", &state.to_string());
    cluster.set_hosts(&[11, 12, 21]);
    cluster.run(&["apply", "-refresh-only", "-auto-approve"]).ok();
    assert!(cluster.state(SERVER)["drift"].to_string().contains("its create did not end"));
}

#[test]
#[ignore = "needs root"]
fn sqlite_is_saved_before_a_rebuild_and_restored_as_the_guide_says() {
    let cluster = Cluster::planned(Cli::Terraform, &[11]);
    cluster.add("cluster", "sqlite = true");
    cluster.bootstrap();
    cluster.kubectl("create secret generic kept --from-literal=a=b");
    let replace = ["apply", "-auto-approve", &format!("-replace={SERVER}")];
    cluster.run(&replace).fails_with(DESTROYS_DATA);

    cluster.add("server", "allow_cluster_rebuild = true\nsnapshot_directory = \"id/is-a-file\"");
    cluster.run(&replace).fails_with("no snapshot could be saved");
    cluster.edit("snapshot_directory = \"id/is-a-file\"", "");
    let snapshot = cluster.saved_snapshot(&cluster.run(&replace).ok(), ".snapshot.tar.gz");
    cluster.kubectl("get secrets").says("No resources found");
    let token = std::fs::read_to_string(format!("{snapshot}.token")).unwrap();
    assert_eq!(cluster.state("k3s_cluster.this")["token"], token);

    let host = cluster.host(11);
    for part in std::fs::read(&snapshot).unwrap().chunks(60_000) {
        let part = BASE64_STANDARD.encode(part);
        host.sh(&format!("echo {part} | base64 -d >>/var/tmp/backup.snapshot")).ok();
    }
    Reader::new(&cluster.world, &cluster)
        .on("server1", host)
        .follow("docs/runbooks/total-loss.md", "Restore k3s with SQLite");
    cluster.apply();
    cluster.kubectl("get secret kept -o jsonpath={.data.a}").says("Yg==");
}
