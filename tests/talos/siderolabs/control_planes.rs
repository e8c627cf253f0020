//! Three control planes, which must keep their quorum and their data.

use super::{HEALTH, SIDEROLABS, applied};
use crate::admission;
use crate::cluster::{CONTROL_PLANES, Cluster, NEEDS_REBOOT, patch};
use crate::story::step;
use crate::support::{Cli, DESTROYS_DATA};

const RACING: &str = r#"
    resource "talos_machine_bootstrap" "racing" {
      for_each             = var.hosts
      client_configuration = talos_machine_secrets.this.client_configuration
      node                 = "NET.${each.key}"
    }"#;

#[test]
fn three_control_planes_keep_one_cluster() {
    let hcl = [SIDEROLABS, HEALTH, RACING].concat();
    let cluster = Cluster::planned(Cli::Tofu, &hcl, &CONTROL_PLANES).bootstrapped();
    assert_eq!(cluster.times_bootstrapped(), 1, "four bootstraps have raced");
    // From here on, only the resources themselves wait.
    cluster.edit(HEALTH, "");
    step(&cluster, a_repeated_bootstrap_makes_no_second_cluster_and_a_join_is_waited_for);
    step(&cluster, admission::a_typo_stops_at_the_first_api_server);
    step(&cluster, admission::removing_the_typo_repairs_the_api_server);
    step(&cluster, a_change_is_staged_or_reboots_one_node_at_a_time);
    step(&cluster, a_graceful_reset_works_down_to_the_last_node);
}

fn a_repeated_bootstrap_makes_no_second_cluster_and_a_join_is_waited_for(cluster: &Cluster) {
    cluster.kubectl("create configmap kept");

    let again = ["apply", "-auto-approve", "-replace=talos_machine_bootstrap.this"];
    cluster.run(&again).ok();
    cluster.rebuild(11);
    let before = cluster.times_bootstrapped();
    cluster.run(&again).ok();
    cluster.assert_api_servers_ready(&[11]);
    assert_eq!(cluster.times_bootstrapped(), before);
    assert_eq!(cluster.members(11), ["n11", "n12", "n13"]);
    cluster.kubectl("get configmap kept");
}

fn a_change_is_staged_or_reboots_one_node_at_a_time(cluster: &Cluster) {
    let boots = cluster.boots();
    cluster.add(&format!("{}\napply_mode = \"staged_if_needing_reboot\"", patch(NEEDS_REBOOT)));
    cluster.apply().says("for its next boot");
    assert_eq!(cluster.state(&applied(11))["resolved_apply_mode"], "staged");
    assert_eq!(cluster.boots(), boots);

    cluster.edit("\"staged_if_needing_reboot\"", "\"auto\"");
    let most_down = cluster
        .most_down_during(&CONTROL_PLANES, || drop(cluster.apply().says("plan reboots node")));
    assert_eq!(most_down, 1);
    assert_eq!(cluster.boots(), boots.iter().map(|it| it + 1).collect::<Vec<_>>());
}

fn a_graceful_reset_works_down_to_the_last_node(cluster: &Cluster) {
    cluster.add("on_destroy = { reset = true, reboot = true }");
    cluster.apply();
    let all = CONTROL_PLANES.map(|host| format!("-replace={}", applied(host)));
    cluster.run(&["plan", &all[0], &all[1], &all[2]]).fails().says(DESTROYS_DATA);

    cluster.edit(RACING, "");
    cluster.set_hosts(&[11, 12]);
    cluster.apply();
    assert_eq!(cluster.members(11), ["n11", "n12"]);
    let destroyed = cluster.destroy().says("A reset wipes the node's config and /var");
    cluster.saved_snapshot(&destroyed, ".snapshot");
    CONTROL_PLANES.into_iter().for_each(|host| cluster.await_maintenance(host));
}
