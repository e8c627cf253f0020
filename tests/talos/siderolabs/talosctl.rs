//! Users of siderolabs' provider upgrade and edit their nodes with talosctl.

use super::healthy;
use crate::cluster::{Cluster, patch};
use crate::story::step;
use crate::support::Cli;

const HOSTS: [u8; 2] = [11, 21];
const LABEL: &str = "machine: {nodeLabels: {a: b}}";

#[test]
fn what_talosctl_has_done_stays() {
    let cluster = healthy(Cli::Terraform, &HOSTS);
    step(&cluster, the_lab_passes_its_health_check_and_logs_a_call_that_it_lacks);
    step(&cluster, no_apply_undoes_an_upgrade_of_kubernetes);
    step(&cluster, ignore_changes_hides_a_drift);
}

fn the_lab_passes_its_health_check_and_logs_a_call_that_it_lacks(cluster: &Cluster) {
    let [first, second] = HOSTS.map(|host| cluster.address(host));
    let nodes = ["--control-plane-nodes", &first, "--worker-nodes", &second];
    let health = ["health", "--server=false", "--wait-timeout=2m"];
    cluster.talosctl(11, &[&health[..], &nodes].concat()).ok();

    cluster.talosctl(11, &["-n", &second, "processes"]).says("Unimplemented");
    let requests = cluster.world.requests();
    assert_eq!(requests.iter().find(|it| it["method"] == "Processes").unwrap()["status"], 12);
}

fn no_apply_undoes_an_upgrade_of_kubernetes(cluster: &Cluster) {
    cluster.talosctl(11, &["upgrade-k8s", "--to", "1.34.3"]).ok();
    let configs = HOSTS.map(|host| cluster.config_of(host));
    cluster.apply().says("0 changed").says("Set `kubernetes_version` to v1.34.3");

    cluster.add(&patch(LABEL));
    cluster.try_apply().fails().says("Going from v1.34.3 to v1.33.4 is a downgrade");
    cluster.edit(&patch(LABEL), "");
    // A new resource has no plan that could tell.
    let replace = "-replace=talos_machine_configuration_apply.this[\"21\"]";
    cluster.run(&["apply", "-auto-approve", replace]).fails().says("is a downgrade");

    cluster.edit("v1.33.4", "v1.34.3");
    cluster.try_apply().ok();
    cluster.assert_settled().never_says("keeps a config");
    assert_eq!(HOSTS.map(|host| cluster.config_of(host)), configs);
    assert_eq!(cluster.nodes("status.nodeInfo.kubeletVersion"), ["v1.34.3"; 2]);
}

fn ignore_changes_hides_a_drift(cluster: &Cluster) {
    cluster.talosctl(21, &["patch", "machineconfig", "-p", LABEL]).ok();
    for ignored in ["all", "[machine_configuration_input, config_patches]"] {
        let lifecycle = format!("lifecycle {{ ignore_changes = {ignored} }}");
        cluster.add(&lifecycle);
        cluster.apply().says("0 changed");
        cluster.edit(&lifecycle, "");
    }
    assert_eq!(cluster.count_configs_with(&HOSTS, "a: b"), 1);
    cluster.apply().says("machine.nodeLabels").says("1 changed");
    assert_eq!(cluster.count_configs_with(&HOSTS, "a: b"), 0);
}
