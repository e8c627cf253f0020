//! A node is done only when it has been seen healthy after its change.

use std::time::Duration;

use crate::cluster::{Cluster, NODES};
use crate::node::NEEDS_REBOOT;
use crate::peer::{self, PEER};
use crate::support::{Cli, is_soak};

const CONTROL_PLANES: [u8; 3] = [11, 12, 13];
const BAD_KUBELET: &str = "machine: {kubelet: {extraArgs: {no-such-flag: x}}}";

fn patch(yaml: &str) -> String {
    format!("config_patches = [{yaml:?}]")
}

fn pod_security(settings: &str) -> String {
    let plugin = format!("{{name: PodSecurity, configuration: {settings}}}");
    patch(&format!("cluster: {{apiServer: {{admissionControl: [{plugin}]}}}}"))
}

impl Cluster {
    fn restarts_one_api_server_at_a_time(&self) {
        let apply = || drop(self.try_apply().ok());
        assert_eq!(self.most_api_servers_down_during(&CONTROL_PLANES, apply), 1);
        self.assert_settled();
    }

    /// The apply must fail before its timeout.
    #[track_caller]
    fn fails_early_with(&self, cause: &str) {
        assert_eq!(self.try_apply().says(cause).never_says("gave up after 2m 30s").code, Some(1));
    }

    /// A valid edit of the admission settings, a typo in them, and its repair.
    fn rolls_admission_settings(&self) {
        let valid = pod_security("{exemptions: {namespaces: [monitoring]}}");
        self.add(&valid);
        self.restarts_one_api_server_at_a_time();

        let typo = pod_security("{defaults: {enforce: baselin}}");
        self.edit(&valid, &typo);
        self.fails_early_with("PodSecurity");
        assert_eq!(self.count_configs_with(&CONTROL_PLANES, "baselin\n"), 1);
        let serving = CONTROL_PLANES.iter().filter(|it| self.machine(**it).has_passed_readyz());
        assert_eq!(serving.count(), 2);

        self.fails_early_with("PodSecurity");
        assert_eq!(self.count_configs_with(&CONTROL_PLANES, "baselin\n"), 1);

        self.edit("baselin}", "restricted}");
        self.try_apply().ok();
        assert_eq!(self.count_configs_with(&CONTROL_PLANES, "enforce: restricted"), 3);
        self.assert_api_servers_ready(&CONTROL_PLANES);
        self.assert_settled().never_says("Warning");
    }
}

#[test]
fn admission_settings_reach_one_api_server_at_a_time_and_a_typo_stops_at_the_first() {
    let cluster = Cluster::running(Cli::Tofu, &CONTROL_PLANES);
    cluster.loses_no_write(|| cluster.rolls_admission_settings());
}

#[test]
fn the_siderolabs_types_roll_admission_settings_in_the_same_way() {
    peer::healthy(Cli::Tofu, &CONTROL_PLANES).rolls_admission_settings();
}

#[test]
fn a_join_an_upgrade_and_a_reboot_wait_for_the_nodes_own_api_server() {
    let cluster = Cluster::running(Cli::Tofu, &[11]);
    cluster.world.lab().talos().set_pull_time("kube-apiserver", Duration::from_secs(3));
    cluster.set_hosts(&CONTROL_PLANES);
    cluster.try_apply().ok();
    cluster.assert_api_servers_ready(&CONTROL_PLANES);

    cluster.edit("v1.33.4", "v1.34.3");
    cluster.restarts_one_api_server_at_a_time();
    cluster.add(NEEDS_REBOOT);
    cluster.restarts_one_api_server_at_a_time();
}

#[test]
fn a_control_plane_that_joins_through_the_siderolabs_types_is_waited_for() {
    let cluster = Cluster::planned(Cli::Tofu, PEER, &[11]).founded();
    cluster.set_hosts(&[11, 12]);
    cluster.try_apply().ok();
    cluster.assert_api_servers_ready(&[12]);
}

#[test]
fn such_a_join_is_waited_for_though_the_cluster_is_silent_at_first() {
    let cluster = Cluster::planned(Cli::Tofu, PEER, &[11]).founded();
    cluster.set_hosts(&[11, 12]);
    cluster.run(&["plan", "-out=join"]).ok();
    let first = cluster.machine(11);
    cluster.world.lab().talos().set_boot_time(first.address(), Duration::from_secs(6));
    cluster.world.wait(first.power_off());
    cluster.world.wait(first.power_on());
    cluster.run(&["apply", "join"]).ok();
    cluster.assert_api_servers_ready(&[12]);
}

fn a_bad_flag_is_named(component: &str, program: &str) {
    let cluster = Cluster::running(Cli::Tofu, &[11]);
    let bad = patch(&format!("cluster: {{{component}: {{extraArgs: {{no-such-flag: x}}}}}}"));
    cluster.add(&bad);
    cluster.fails_early_with(&format!("{program} exits at every start"));
    cluster.fails_early_with("unknown flag: --no-such-flag");
    cluster.edit(&bad, "");
    cluster.apply();
}

#[test]
fn a_bad_flag_of_the_api_server_ends_the_wait_and_is_named() {
    a_bad_flag_is_named("apiServer", "kube-apiserver");
}

#[test]
fn a_bad_flag_of_the_scheduler_or_the_controller_manager_fails_the_apply() {
    a_bad_flag_is_named("scheduler", "kube-scheduler");
    if is_soak() {
        a_bad_flag_is_named("controllerManager", "kube-controller-manager");
    }
}

#[test]
fn settings_that_talos_takes_and_cannot_run_fail_the_apply() {
    let cluster = Cluster::running(Cli::Tofu, &[11]);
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
fn settings_that_talos_rejects_fail_each_apply_and_reach_no_second_node() {
    let audit = "cluster: {apiServer: {auditPolicy: {rulez: []}}}";
    let kubelet = "machine: {kubelet: {extraArgs: {kubeconfig: rejected}}}";
    let cases = [(&[11, 12][..], audit, "rulez"), (&[21, 22], kubelet, "rejected")];
    let cluster = Cluster::planned(Cli::Tofu, NODES, &[11, 12, 21, 22]).founded();
    for (hosts, yaml, word) in cases {
        let bad =
            format!("config_patches = contains({hosts:?}, tonumber(each.key)) ? [{yaml:?}] : []");
        cluster.add(&bad);
        for _ in 0..2 {
            cluster.fails_early_with("Talos cannot act on its config");
            assert_eq!(cluster.count_configs_with(hosts, word), 1);
        }
        cluster.edit(&bad, "");
        cluster.apply();
    }
}

#[test]
fn the_siderolabs_types_fail_again_on_settings_that_talos_rejects() {
    let cluster = peer::healthy(Cli::Tofu, &[11]);
    let bad = patch("cluster: {apiServer: {auditPolicy: {rulez: []}}}");
    cluster.add(&bad);
    cluster.fails_early_with("rulez");
    cluster.fails_early_with("rulez");
    cluster.edit(&bad, "");
    cluster.apply();
}

#[test]
fn a_kubelet_that_exits_at_every_start_stops_the_rollout_and_shows_in_the_next_plan() {
    let workers = [21, 22];
    let bad = format!("config_patches = each.key == \"11\" ? [] : [{BAD_KUBELET:?}]");
    for hcl in [NODES, &[PEER, peer::HEALTH].concat()] {
        let cluster = Cluster::planned(Cli::Tofu, hcl, &[11, 21, 22]).founded();
        cluster.add(&bad);
        cluster.fails_early_with("unknown flag: --no-such-flag");
        assert_eq!(cluster.count_configs_with(&workers, "no-such-flag"), 1);
        if hcl == NODES {
            cluster.plan().ran.says("is not healthy").says("kubelet is");
            cluster.fails_early_with("unknown flag: --no-such-flag");
            assert_eq!(cluster.count_configs_with(&workers, "no-such-flag"), 1);
        }
        cluster.edit(&bad, "");
        cluster.apply();
    }
}

#[test]
fn a_refresh_warns_of_a_node_that_is_not_ready_unless_it_has_only_ever_lacked_a_cni() {
    let cluster = Cluster::planned(Cli::Tofu, NODES, &[11]);
    cluster.add(&patch("cluster: {network: {cni: {name: none}}}"));
    let cluster = cluster.founded();
    cluster.assert_settled().never_says("Warning");

    let set_ready = |status: &str| {
        let condition = format!(r#"{{"type":"Ready","status":"{status}"}}"#);
        let status = format!(r#"{{"status":{{"conditions":[{condition}]}}}}"#);
        cluster.kubectl(&format!("patch node n11 --subresource=status -p {status}"));
    };
    let refresh_until = |is_seen: &dyn Fn(&str) -> bool| {
        let refresh = || cluster.run(&["apply", "-refresh-only", "-auto-approve"]).ok();
        let seen = || cluster.talosctl(11, &["get", "nodestatus", "-o", "yaml"]).ok().stdout;
        cluster.world.wait(crate::support::until("Talos to see it", || is_seen(&seen())));
        refresh()
    };
    set_ready("True");
    refresh_until(&|seen| seen.contains("nodeReady: true")).never_says("Warning");
    set_ready("False");
    refresh_until(&|seen| seen.contains("nodeReady: false")).says("its Node is not Ready");
}

#[test]
fn a_kubelet_without_a_serving_certificate_holds_up_no_control_plane() {
    let cluster = Cluster::planned(Cli::Tofu, NODES, &[11]);
    let rotate = "machine: {kubelet: {extraArgs: {rotate-server-certificates: 'true'}}}";
    cluster.add(&patch(rotate));
    let cluster = cluster.founded();
    cluster.add("additional_sans = [\"api.example\"]");
    cluster.most_api_servers_down_during(&[11], || drop(cluster.try_apply().ok()));
    cluster.talosctl(11, &["get", "staticpodstatus"]).ok().never_says("kube-apiserver");
}
