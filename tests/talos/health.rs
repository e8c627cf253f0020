//! A control plane is done only when it has been seen healthy after its change.

use crate::cluster::{Cluster, NODES, patch, patch_of};
use crate::story::step;
use crate::support::{Cli, until};

pub const BAD_AUDIT_POLICY: &str = "cluster: {apiServer: {auditPolicy: {rulez: []}}}";

#[test]
fn a_control_plane_that_cannot_run_its_settings_fails_the_apply() {
    let cluster = Cluster::running(Cli::Tofu, &[11]);
    step(&cluster, an_audit_policy_that_talos_rejects_fails_each_apply);
    step(&cluster, a_bad_flag_of_the_scheduler_is_named);
    step(&cluster, a_bad_flag_of_the_api_server_is_named);
    step(&cluster, a_forbidden_flag_and_missing_images_are_named);
}

/// Two applies must fail, with only one of `hosts` changed. Then the patch is taken back.
pub fn is_rejected_at_one_node(cluster: &Cluster, hosts: &[u8], yaml: &str, word: &str) {
    let bad = patch_of(hosts, yaml);
    cluster.add(&bad);
    for _ in 0..2 {
        cluster.fails_early_with("Talos accepted the config but cannot apply it");
        assert_eq!(cluster.count_configs_with(hosts, word), 1);
    }
    cluster.edit(&bad, "");
    cluster.apply();
}

fn an_audit_policy_that_talos_rejects_fails_each_apply(cluster: &Cluster) {
    is_rejected_at_one_node(cluster, &[11], BAD_AUDIT_POLICY, "rulez");
}

fn a_bad_flag_of_the_scheduler_is_named(cluster: &Cluster) {
    a_bad_flag_is_named(cluster, "scheduler", "kube-scheduler");
}

fn a_bad_flag_of_the_api_server_is_named(cluster: &Cluster) {
    a_bad_flag_is_named(cluster, "apiServer", "kube-apiserver");
}

fn a_bad_flag_is_named(cluster: &Cluster, component: &str, program: &str) {
    let bad = patch(&format!("cluster: {{{component}: {{extraArgs: {{no-such-flag: x}}}}}}"));
    cluster.add(&bad);
    cluster.fails_early_with(&format!("{program} exits at every start"));
    cluster.fails_early_with("unknown flag: --no-such-flag");
    cluster.edit(&bad, "");
    cluster.apply();
}

fn a_forbidden_flag_and_missing_images_are_named(cluster: &Cluster) {
    let cases = [
        ("cluster: {apiServer: {extraArgs: {etcd-servers: x}}}", "etcd-servers"),
        ("cluster: {scheduler: {image: 'registry.example/gone:v1.33.4'}}", "not found"),
        ("machine: {kubelet: {image: 'registry.example/gone:v1.33.4'}}", "failed to pull image"),
    ];
    cluster.world.lab().talos().remove_image("gone");
    for (yaml, cause) in cases {
        cluster.add(&patch(yaml));
        cluster.fails_early_with(cause);
        cluster.edit(&patch(yaml), "");
    }
    cluster.apply();
}

#[test]
fn a_node_without_a_cni_or_a_serving_certificate_counts_as_healthy() {
    let cluster = Cluster::planned(Cli::Tofu, NODES, &[11]);
    let rotate = "machine: {kubelet: {extraArgs: {rotate-server-certificates: 'true'}}}";
    cluster.add(&patch(&format!("{rotate}\ncluster: {{network: {{cni: {{name: none}}}}}}")));
    cluster.try_apply().ok();
    cluster.log_in();
    cluster.assert_settled().never_says("Warning");
    step(&cluster, a_kubelet_without_a_serving_certificate_holds_up_no_restart);
    step(&cluster, a_refresh_warns_of_a_node_that_was_ready_and_is_not);
}

fn a_kubelet_without_a_serving_certificate_holds_up_no_restart(cluster: &Cluster) {
    cluster.add("additional_sans = [\"api.example\"]");
    cluster.most_api_servers_down_during(&[11], || drop(cluster.try_apply().ok()));
    cluster.talosctl(11, &["get", "staticpodstatus"]).ok().never_says("kube-apiserver");
}

fn a_refresh_warns_of_a_node_that_was_ready_and_is_not(cluster: &Cluster) {
    let set_ready = |status: &str| {
        let condition = format!(r#"{{"type":"Ready","status":"{status}"}}"#);
        let status = format!(r#"{{"status":{{"conditions":[{condition}]}}}}"#);
        cluster.kubectl(&format!("patch node n11 --subresource=status -p {status}"));
    };
    let refresh_until = |is_seen: &dyn Fn(&str) -> bool| {
        let refresh = || cluster.run(&["apply", "-refresh-only", "-auto-approve"]).ok();
        let seen = || cluster.talosctl(11, &["get", "nodestatus", "-o", "yaml"]).ok().stdout;
        cluster.world.wait(until("Talos to see it", || is_seen(&seen())));
        refresh()
    };
    set_ready("True");
    refresh_until(&|seen| seen.contains("nodeReady: true")).never_says("Warning");
    set_ready("False");
    refresh_until(&|seen| seen.contains("nodeReady: false")).says("its Node is not Ready");
}

mod soak {
    use super::*;

    #[test]
    #[ignore = "long: run by make soak"]
    fn a_bad_flag_of_the_controller_manager_is_named() {
        let cluster = Cluster::running(Cli::Tofu, &[11]);
        a_bad_flag_is_named(&cluster, "controllerManager", "kube-controller-manager");
    }

    #[test]
    #[ignore = "long: run by make soak"]
    fn a_rejected_audit_policy_reaches_no_second_control_plane() {
        let cluster = Cluster::running(Cli::Tofu, &[11, 12]);
        is_rejected_at_one_node(&cluster, &[11, 12], BAD_AUDIT_POLICY, "rulez");
    }
}
