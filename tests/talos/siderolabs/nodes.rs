//! One control plane, and workers.

use slipway_lab::talos::Mode;

use super::{HEALTH, SIDEROLABS, credentials};
use crate::bootstrap::SLOW_PULL;
use crate::cluster::{Cluster, patch_of};
use crate::health::BAD_AUDIT_POLICY;
use crate::story::step;
use crate::support::Cli;
use crate::workers::BAD_KUBELET;

#[test]
fn nodes_follow_their_configs() {
    let cluster = Cluster::planned(Cli::Terraform, &[SIDEROLABS, HEALTH].concat(), &[11]);
    step(&cluster, a_slow_pull_of_etcd_gets_one_bootstrap);
    step(&cluster, credentials::certificates_renew_without_touching_a_node_even_after_expiry);
    step(&cluster, credentials::ephemeral_ones_work_and_stay_out_of_the_state);
    step(&cluster, workers_join_and_drift_and_a_rebuilt_machine_are_repaired);
    step(&cluster, a_kubelet_that_exits_at_every_start_stops_the_rollout);
    step(&cluster, settings_that_talos_rejects_fail_each_apply);
    step(&cluster, a_worker_is_drained_before_its_reset);
    step(&cluster, a_new_bootstrap_starts_an_empty_cluster_only_with_consent);
    step(&cluster, a_cluster_that_is_down_blocks_no_plan_and_a_destroy_resets_nothing);
}

fn a_slow_pull_of_etcd_gets_one_bootstrap(cluster: &Cluster) {
    cluster.world.lab().talos().set_pull_time("etcd", SLOW_PULL);
    cluster.apply();
    assert_eq!(cluster.machine(11).bootstraps(), 1);
}

fn workers_join_and_drift_and_a_rebuilt_machine_are_repaired(cluster: &Cluster) {
    cluster.set_hosts(&[11, 21, 22]);
    cluster.apply();
    cluster.log_in();
    assert_eq!(cluster.node_names(), ["n11", "n21", "n22"]);

    let config = cluster.config_of(21);
    cluster.talosctl(21, &["patch", "machineconfig", "-p", "machine: {sysctls: {a.b: c}}"]).ok();
    cluster.apply().says("machine.sysctls").says("0 added, 1 changed");
    assert_eq!(cluster.config_of(21), config);

    cluster.rebuild(21);
    cluster.apply().says("is in maintenance mode");
    assert_eq!(cluster.config_of(21), config);
}

fn a_kubelet_that_exits_at_every_start_stops_the_rollout(cluster: &Cluster) {
    let bad = patch_of(&[21, 22], BAD_KUBELET);
    cluster.add(&bad);
    cluster.fails_early_with("unknown flag: --no-such-flag");
    assert_eq!(cluster.count_configs_with(&[21, 22], "no-such-flag"), 1);
    cluster.edit(&bad, "");
    cluster.apply();
}

fn settings_that_talos_rejects_fail_each_apply(cluster: &Cluster) {
    let bad = patch_of(&[11], BAD_AUDIT_POLICY);
    cluster.add(&bad);
    cluster.fails_early_with("rulez");
    cluster.fails_early_with("rulez");
    cluster.edit(&bad, "");
    cluster.apply();
}

fn a_worker_is_drained_before_its_reset(cluster: &Cluster) {
    let reset = "on_destroy = each.key == \"23\" ? { reset = true, reboot = true } : null";
    cluster.add(reset);
    cluster.set_hosts(&[11, 21, 22, 23]);
    cluster.apply();
    cluster.bind_local_volume_on("n23");
    cluster.set_hosts(&[11, 21, 22]);
    cluster.try_apply().fails_with("local (claim shop/db)").says("on_destroy.graceful");
    cluster.kubectl(
        r#"patch pv local --subresource=status --type=merge -p {"status":{"phase":"Released"}}"#,
    );
    cluster.apply();
    cluster.await_maintenance(23);
    assert_eq!(cluster.node_names(), ["n11", "n21", "n22"]);
}

fn a_new_bootstrap_starts_an_empty_cluster_only_with_consent(cluster: &Cluster) {
    let before = cluster.calls("Bootstrap").len();
    cluster.edit(HEALTH, "# health");
    cluster.rebuild(11);
    let again = ["apply", "-auto-approve", "-replace=talos_machine_bootstrap.this"];
    cluster.run(&again).fails_with("No control plane holds the cluster's data");
    cluster.try_apply().fails_with("its own `allow_cluster_rebuild`");
    assert_eq!(cluster.calls("Bootstrap").len(), before);
    let resource = "resource \"talos_machine_bootstrap\" \"this\" {";
    cluster.edit(resource, &format!("{resource}\nallow_cluster_rebuild = true"));
    cluster.apply();
    cluster.edit("# health", HEALTH);
}

fn a_cluster_that_is_down_blocks_no_plan_and_a_destroy_resets_nothing(cluster: &Cluster) {
    [11, 21].into_iter().for_each(|host| cluster.power_off(host));
    cluster.assert_settled().says("did not answer a refresh").says("The cluster is not healthy");
    cluster.destroy();
    assert_eq!(cluster.machine(22).mode(), Mode::Configured);
}
