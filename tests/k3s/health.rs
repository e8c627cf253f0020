//! k3s reports that it is ready, and its old Node is still Ready, while a part of it is broken.

use crate::cluster::{Cluster, NEW, OLD};
use crate::lab::k3s::put;
use crate::support::Cli;
use crate::support::hosts::Shell;

const AGENTS: [u8; 2] = [21, 22];

#[test]
fn a_setting_that_ends_or_hangs_the_kubelet_stops_at_the_first_agent() {
    let Some(cluster) = Cluster::planned(Cli::Tofu, &[11, 21, 22]) else { return };
    cluster.add("cluster", "sqlite = true");
    cluster.found();
    for (setting, cause) in [
        ("container-runtime-endpoint = \"unix:///run/absent.sock\"", "Waiting for CRI startup"),
        ("protect-kernel-defaults = true", "invalid kernel flag"),
    ] {
        let before = AGENTS.map(|host| cluster.last_outage(host).0);
        let config = format!("config = yamlencode({{ {setting} }})");
        cluster.add("agent", &config);
        let ran = cluster.try_apply().says(cause).says("the rollout stopped at");
        assert_eq!(ran.says("were put back").code, Some(1));
        let after = AGENTS.map(|host| cluster.last_outage(host).0);
        assert_eq!(before.iter().zip(after).filter(|(old, new)| *old != new).count(), 1);

        cluster.edit(&config, "");
        cluster.apply();
    }
    for agent in AGENTS.map(|host| cluster.host(host)) {
        let config = agent.sh("cat /etc/rancher/k3s/config.yaml").ok();
        config.never_says("protect-kernel-defaults").never_says("container-runtime-endpoint");
    }
}

#[test]
fn an_upgrade_whose_kubelet_reports_and_then_dies_fails_until_the_node_is_repaired() {
    let Some(cluster) = Cluster::planned(Cli::Tofu, &[11, 21]) else { return };
    let staggered = format!("each.key == \"11\" ? {NEW:?} : {OLD:?}");
    cluster.add("cluster", "sqlite = true");
    cluster.edit(&format!("{OLD:?}"), &staggered);
    cluster.found();

    // No file of the provider's holds the setting, so putting those back repairs nothing.
    let agent = cluster.host(21);
    put(&agent, "/etc/rancher/k3s/config.yaml.d/own.yaml", "protect-kernel-defaults: true");
    cluster.edit(OLD, NEW);
    cluster.try_apply().fails_with("invalid kernel flag");
    assert_eq!(cluster.nodes("status.nodeInfo.kubeletVersion"), [NEW; 2]);
    cluster.try_apply().fails_with("invalid kernel flag").says("the last change was not finished");

    let wanted = "vm.overcommit_memory=1\nkernel.panic=10\nkernel.panic_on_oops=1";
    put(&agent, "/etc/sysctl.d/90-kubelet.conf", wanted);
    cluster.apply();
    assert_eq!(cluster.nodes("spec.unschedulable"), [""; 0]);
}

/// This release exits with status 0 when a part of it fails.
#[test]
fn a_server_needs_its_kubelet_and_controller_manager_but_no_cni() {
    let Some(cluster) = Cluster::planned(Cli::Terraform, &[11]) else { return };
    cluster.edit(OLD, NEW);
    cluster.add("cluster", "sqlite = true\ntoken = \"MARKER-of-the-servers\"");
    cluster.add("cluster", "config = yamlencode({ flannel-backend = \"none\" })");
    cluster.found();
    assert_eq!(cluster.nodes("status.conditions[?(@.type==\"Ready\")].status"), ["False"]);

    let mut config = "kubelet-arg = [\"max-pods=${nonsensitive(k3s_cluster.this.token)}\"]";
    cluster.add("server", &format!("config = yamlencode({{ {config} }})"));
    let failed = cluster.try_apply().fails_with("kubelet exited: failed to parse kubelet flag");
    let error = failed.stderr.split_once("Cannot update node").unwrap().1;
    assert!(error.contains("(hidden)") && !error.contains("MARKER"), "{error}");

    let mut change = |next| cluster.edit(std::mem::replace(&mut config, next), next);
    change("kube-controller-manager-arg = [\"no-such-flag=a\"]");
    cluster.try_apply().fails_with("controller-manager exited: unknown flag: --no-such-flag");

    change("disable-scheduler = true, kube-controller-manager-arg = [\"secure-port=10300\"]");
    cluster.apply();
}

#[test]
fn a_new_server_whose_scheduler_fails_keeps_the_next_one_from_joining() {
    let Some(cluster) = Cluster::planned(Cli::Tofu, &[11, 12]) else { return };
    cluster.add("cluster", "config = yamlencode({ kube-scheduler-arg = [\"no-such-flag=a\"] })");
    let ran = cluster.try_apply().says("scheduler exited: unknown flag: --no-such-flag");
    assert_eq!(ran.says("It was not installed, because").code, Some(1));
    let has_service = |host: &u8| {
        cluster.host(*host).sh("test -e /etc/systemd/system/k3s.service").code == Some(0)
    };
    assert_eq!([11, 12].iter().filter(|host| has_service(host)).count(), 1);

    cluster.edit("no-such-flag=a", "v=1");
    cluster.found();
    assert_eq!(cluster.node_names(), ["n11", "n12"]);
}

#[test]
fn a_wait_for_a_node_that_was_broken_already_ends_with_its_journals_line() {
    let Some(cluster) = Cluster::planned(Cli::Tofu, &[11]) else { return };
    cluster.add("cluster", "sqlite = true");
    cluster.add("server", "config = yamlencode({ disable-controller-manager = true })");
    cluster.found();

    let (server, setting) = (cluster.host(11), "container-runtime-endpoint: /run/absent.sock");
    put(&server, "/etc/rancher/k3s/config.yaml.d/own.yaml", setting);
    server.sh("systemctl restart k3s").ok();
    assert_eq!(cluster.nodes("status.conditions[?(@.type==\"Ready\")].status"), ["True"]);
    // As a controller manager does after most of a minute.
    let silent = r#"{"status":{"conditions":[{"type":"Ready","status":"Unknown"}]}}"#;
    cluster.kubectl(&format!("patch node n11 --subresource=status --patch={silent}"));

    cluster.add("server", "labels = { a = \"b\" }");
    cluster.try_apply().fails_with("Waiting for CRI startup");
}
