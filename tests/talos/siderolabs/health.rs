//! What `talos_cluster_health` and a join wait for.

use std::time::Duration;

use super::{HEALTH, SIDEROLABS};
use crate::cluster::Cluster;
use crate::story::step;
use crate::support::Cli;

#[test]
fn a_cluster_without_a_cni_is_watched_and_joined() {
    let cluster = Cluster::planned(Cli::Tofu, &[SIDEROLABS, HEALTH].concat(), &[11, 21]);
    cluster.add("config_patches = [\"cluster: {network: {cni: {name: none}}}\"]");
    cluster.apply().says("until you install a CNI");
    cluster.log_in();
    step(&cluster, health_obeys_its_timeout_and_names_what_fails);
    cluster.edit(HEALTH, "");
    step(&cluster, a_join_is_waited_for_though_the_cluster_is_silent_at_first);
}

fn health_obeys_its_timeout_and_names_what_fails(cluster: &Cluster) {
    let watcher = cluster.world.project(Cli::Tofu, "provider \"talos\" {}");
    let client = cluster.state("talos_machine_secrets.this")["client_configuration"].take();
    watcher.write(&format!(
        r#"data "talos_cluster_health" "this" {{
          client_configuration = {client}
          endpoints            = ["NET.11"]
          control_plane_nodes  = ["NET.11"]
          worker_nodes         = ["NET.21"]
          timeouts             = {{ read = "3s" }}
        }}"#
    ));
    watcher.apply();
    cluster.power_off(21);
    let failed = watcher.run(&["plan"]).fails_with("3s");
    failed.says(&format!("{} does not answer", cluster.address(21)));
}

fn a_join_is_waited_for_though_the_cluster_is_silent_at_first(cluster: &Cluster) {
    cluster.set_hosts(&[11, 12]);
    cluster.run(&["plan", "-out=join"]).ok();
    let first = cluster.machine(11);
    cluster.world.lab().talos().set_boot_time(first.address(), Duration::from_secs(6));
    cluster.world.wait(first.power_off());
    cluster.world.wait(first.power_on());
    cluster.run(&["apply", "join"]).ok();
    cluster.assert_api_servers_ready(&[12]);
}
