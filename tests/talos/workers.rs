//! Workers that are reached, drained and restarted, under one control plane.

use std::time::Duration;

use crate::cluster::{Cluster, NEEDS_REBOOT, NODES, patch_of, resource};
use crate::story::step;
use crate::support::{Cli, until};

pub const BAD_KUBELET: &str = "machine: {kubelet: {extraArgs: {no-such-flag: x}}}";
const WORKERS: [u8; 3] = [22, 23, 24];
const FORWARDED: &str = "endpoint = \"NET.11\"";

#[test]
fn workers_are_changed_drained_and_restarted() {
    let mut cluster = Cluster::planned(Cli::Tofu, NODES, &[11, 21]);
    cluster.add(&format!("{FORWARDED}\ndrain_timeout = \"2s\""));
    cluster.set_env("TF_LOG_PROVIDER", "info");
    let cluster = cluster.bootstrapped();
    step(&cluster, a_worker_is_reached_through_a_control_plane);
    step(&cluster, drift_shows_in_the_plan_without_its_values);
    step(&cluster, a_budget_stops_an_upgrade);
    step(&cluster, a_budget_a_volume_and_a_silent_api_each_stop_a_removal);
    step(&cluster, a_forced_removal_waits_only_for_a_stall_and_a_finalizer);

    cluster.set_hosts(&[&[11], &WORKERS[..]].concat());
    cluster.apply();
    step(&cluster, a_kubelet_that_exits_at_every_start_stops_the_rollout_and_shows_in_the_plan);
    step(&cluster, settings_that_talos_rejects_fail_each_apply_and_reach_no_second_node);
    step(&cluster, up_to_max_unavailable_restart_at_once);
}

fn a_worker_is_reached_through_a_control_plane(cluster: &Cluster) {
    let before = cluster.calls("ApplyConfiguration").len();
    cluster.add("config_patches = [\"machine: {nodeLabels: {tier: a}}\"]");
    cluster.apply();
    assert!(cluster.config_of(21).contains("tier: a"));
    let dialled = cluster.calls("ApplyConfiguration").split_off(before);
    assert!(
        dialled.len() > 1 && dialled.iter().all(|it| *it == cluster.address(11)),
        "{dialled:?}"
    );
    cluster.edit("config_patches = [\"machine: {nodeLabels: {tier: a}}\"]", "");
    cluster.edit(FORWARDED, "");
    cluster.apply();
}

fn drift_shows_in_the_plan_without_its_values(cluster: &Cluster) {
    let edit = "machine: {registries: {config: {r.example: {auth: {password: by-hand-7}}}}}";
    cluster.talosctl(21, &["patch", "machineconfig", "-p", edit]).ok();
    let plan = cluster.plan();
    assert_eq!(plan.changes(), [format!("{}: update", resource(21))]);
    plan.ran.says("without a reboot").says("machine.registries").never_says("by-hand-7");
    cluster.apply();
    assert!(!cluster.config_of(21).contains("by-hand-7"));

    let patch = patch_of(&[21], edit);
    cluster.add(&patch);
    cluster.run(&["plan"]).ok().says("machine.registries").never_says("by-hand-7");
    cluster.edit(&patch, "");
}

fn a_budget_stops_an_upgrade(cluster: &Cluster) {
    cluster.run_pod_on("n21");
    cluster.kubectl("wait pod/web --for=condition=Ready");
    cluster.kubectl("create pdb keep --selector=run=web --min-available=1");
    let status = r#"{"status":{"observedGeneration":1,"disruptionsAllowed":0,"currentHealthy":1,"desiredHealthy":1,"expectedPods":1}}"#;
    cluster.kubectl(&format!("patch pdb keep --subresource=status --type=merge -p {status}"));

    let image = "\"ghcr.io/siderolabs/installer:v1.12.6\"";
    let newer = format!("each.key == \"21\" ? {} : {image}", image.replace(".6", ".7"));
    cluster.edit(image, &newer);
    cluster.try_apply().fails_with("disruption budget keep");
    assert_eq!(cluster.nodes("spec.unschedulable"), [""; 0]);
    assert_eq!(cluster.calls("Upgrade"), [""; 0]);
    cluster.edit(&newer, image);
}

fn a_budget_a_volume_and_a_silent_api_each_stop_a_removal(cluster: &Cluster) {
    let is_stopped_by = |cause| cluster.try_apply().fails_with(cause).says("SLIPWAY_FORCE_REMOVAL");
    cluster.set_hosts(&[11]);
    is_stopped_by("disruption budget keep");
    cluster.bind_local_volume_on("n21");
    is_stopped_by("local (claim shop/db)");
    signal_api_server(cluster, 11, "STOP");
    is_stopped_by("The Kubernetes API does not answer, so this node cannot be drained");
    signal_api_server(cluster, 11, "CONT");
    assert_eq!(cluster.nodes("spec.unschedulable"), [""; 0]);
    assert_eq!(cluster.calls("Reset"), [""; 0]);
}

fn a_forced_removal_waits_only_for_a_stall_and_a_finalizer(cluster: &Cluster) {
    cluster.set_hosts(&[11, 21]);
    cluster.add("force_removal = true");
    cluster.apply();
    cluster.set_hosts(&[11]);
    cluster.kubectl(r#"patch node n21 -p {"metadata":{"finalizers":["lab.example/slow"]}}"#);
    signal_api_server(cluster, 11, "STOP");
    let mut removal = cluster.start_apply();
    for wait in ["the Kubernetes API does not answer", "waits for its finalizers: lab.example/slow"]
    {
        cluster.world.wait(until(wait, || removal.stderr().contains(wait) || removal.has_ended()));
        signal_api_server(cluster, 11, "CONT");
    }
    std::thread::sleep(Duration::from_secs(2));
    cluster.kubectl(r#"patch node n21 --type=merge -p {"metadata":{"finalizers":null}}"#);
    removal.finish().ok().says("removed with pods still on it").says("disruption budget keep");
    cluster.assert_settled();
    assert_eq!(cluster.node_names(), ["n11"]);
    let holder = "get lease slipway-worker-0 -n kube-system -o jsonpath={.spec.holderIdentity}";
    assert_eq!(cluster.kubectl(holder).stdout, "");
}

/// Signals the kube-apiserver that this process's lab runs for a host.
fn signal_api_server(cluster: &Cluster, host: u8, signal: &str) {
    let flag = format!("--bind-address={} ", cluster.address(host));
    let own = std::process::id().to_string();
    cluster.exec("pkill", &["--signal", signal, "--parent", &own, "--full", "--", &flag]).ok();
}

fn a_kubelet_that_exits_at_every_start_stops_the_rollout_and_shows_in_the_plan(cluster: &Cluster) {
    let bad = patch_of(&WORKERS, BAD_KUBELET);
    let fails_at_one_worker = || {
        cluster.fails_early_with("unknown flag: --no-such-flag");
        assert_eq!(cluster.count_configs_with(&WORKERS, "no-such-flag"), 1);
    };
    cluster.add(&bad);
    fails_at_one_worker();
    cluster.run(&["plan"]).ok().says("is not healthy").says("kubelet is");
    fails_at_one_worker();
    cluster.edit(&bad, "");
    cluster.apply();
}

fn settings_that_talos_rejects_fail_each_apply_and_reach_no_second_node(cluster: &Cluster) {
    let kubelet = "machine: {kubelet: {extraArgs: {kubeconfig: rejected}}}";
    crate::health::is_rejected_at_one_node(cluster, &WORKERS, kubelet, "rejected");
}

fn up_to_max_unavailable_restart_at_once(cluster: &Cluster) {
    let lab = cluster.world.lab();
    for host in WORKERS {
        lab.talos().set_boot_time(lab.address(host), Duration::from_secs(2));
    }
    cluster.add(&format!("max_unavailable = 2\n{}", patch_of(&WORKERS, NEEDS_REBOOT)));
    assert_eq!(cluster.most_down_during(&WORKERS, || drop(cluster.apply())), 2);
}
