//! Ordinary edits that would take the only copy of a cluster's data.

use crate::cluster::{Cluster, NODES, resource};
use crate::story::step;
use crate::support::{Cli, DESTROYS_DATA, UNKNOWN_ADDRESSES};

#[test]
fn no_edit_takes_the_last_copy_of_the_data() {
    keeps_its_data(Cli::Tofu);
}

fn keeps_its_data(cli: Cli) {
    let nodes = NODES
        .replace("\"NET.${host}\"", "terraform_data.address[host].output")
        .replace("\"NET.${each.key}\"", "terraform_data.address[each.key].output");
    let cluster = Cluster::planned(cli, &(nodes + UNKNOWN_ADDRESSES), &[11]).bootstrapped();
    cluster.kubectl("create secret generic kept --from-literal=a=b");
    step(&cluster, a_new_key_whose_address_is_unknown_is_refused);
    step(&cluster, a_taint_is_refused_without_a_refresh);
    step(&cluster, a_control_plane_that_never_joined_is_no_survivor);
    step(&cluster, a_saved_plan_keeps_the_member_that_has_become_the_last);
    assert_eq!(cluster.machine(11).clusters_bootstrapped(), 1);
    step(&cluster, a_destroy_leaves_a_snapshot_and_the_keys_to_it);
}

fn a_new_key_whose_address_is_unknown_is_refused(cluster: &Cluster) {
    cluster.put("terraform.tfvars", "hosts = [12]");
    cluster.try_apply().fails().says(DESTROYS_DATA);
    cluster.set_hosts(&[11]);
}

fn a_taint_is_refused_without_a_refresh(cluster: &Cluster) {
    cluster.run(&["taint", &resource(11)]).ok();
    cluster.run(&["apply", "-auto-approve", "-refresh=false"]).fails_with(DESTROYS_DATA);
    cluster.run(&["plan", "-destroy"]).fails().says("add `-refresh=false`");
    cluster.run(&["plan", "-destroy", "-refresh=false"]).ok();
    cluster.run(&["untaint", &resource(11)]).ok();
}

fn a_control_plane_that_never_joined_is_no_survivor(cluster: &Cluster) {
    cluster.put("terraform.tfvars", "hosts = [11, 12]");
    cluster.edit("create = \"150s\"", "create = \"1s\"");
    cluster.try_apply().fails_with("Cannot create node");
    cluster.edit("create = \"1s\"", "create = \"150s\"");
    cluster.set_hosts(&[11, 12]);
    let replace = format!("-replace={}", resource(11));
    cluster.run(&["apply", "-auto-approve", &replace]).fails().says(DESTROYS_DATA);
    cluster.apply();
}

fn a_saved_plan_keeps_the_member_that_has_become_the_last(cluster: &Cluster) {
    cluster.set_hosts(&[12]);
    cluster.plan();
    cluster.reset_by_hand(12, "--graceful=true");
    cluster.run(&["plan"]).fails().says(DESTROYS_DATA);
    let applied = cluster.run(&["apply", "saved.plan"]).fails();
    applied.says("No other control plane is known to hold the cluster's data");
    cluster.kubectl("get secret kept");
}

/// The other control plane is blank, and still in the state.
fn a_destroy_leaves_a_snapshot_and_the_keys_to_it(cluster: &Cluster) {
    cluster.set_hosts(&[11, 12]);
    std::fs::create_dir(cluster.path("etcd-snapshots")).unwrap();
    let secrets = cluster.state("talos_machine_secrets.this")["machine_secrets"].clone();
    let destroyed = cluster.destroy().says("This plan destroys the cluster");
    let snapshot = cluster.saved_snapshot(&destroyed, ".snapshot");
    cluster.await_maintenance(11);
    cluster.exec("grep", &["-q", "/registry/secrets/default/kept", &snapshot]).ok();
    cluster.exec("etcdctl", &["snapshot", "status", &snapshot]).ok();

    let keys = format!("--from-controlplane-config={snapshot}.controlplane.yaml");
    cluster.exec("talosctl", &["gen", "secrets", &keys]).ok();
    cluster.run(&["import", "talos_machine_secrets.this", "secrets.yaml"]).ok();
    assert_eq!(cluster.state("talos_machine_secrets.this")["machine_secrets"], secrets);
}

mod soak {
    use super::*;

    #[test]
    #[ignore = "long: run by make soak"]
    fn no_edit_takes_it_with_terraform() {
        keeps_its_data(Cli::Terraform);
    }
}
