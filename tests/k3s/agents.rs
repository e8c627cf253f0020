//! Agents that are renewed, misconfigured, drained and upgraded, under one server.

use crate::by_hand::put;
use crate::cluster::{Cluster, NEW, OLD};
use crate::story::step;
use crate::support::Cli;
use crate::support::hosts::Shell;

const ALL: [u8; 3] = [11, 21, 22];
const AGENTS: [u8; 2] = [21, 22];

#[test]
#[ignore = "needs root"]
fn agents_are_renewed_changed_and_drained() {
    let mut cluster = Cluster::planned(Cli::Terraform, &ALL);
    cluster.add("cluster", "sqlite = true");
    cluster.add("agent", "drain_timeout = \"3s\"");
    // Two agents that both waited for their server would take both slots.
    cluster.set_env("TF_CLI_ARGS_apply", "-parallelism=2");
    install_with_short_certificates(&cluster, &ALL);
    cluster.set_env("TF_CLI_ARGS_apply", "");
    renews_certificates_one_node_at_a_time(&cluster, &ALL);
    step(&cluster, a_plan_names_the_keys_of_config_and_no_value);
    step(&cluster, a_setting_that_hangs_the_kubelet_stops_at_the_first_agent);
    step(&cluster, a_budget_stops_an_upgrade_and_a_budget_or_a_volume_a_removal);
    step(&cluster, an_upgrade_whose_kubelet_reports_and_then_dies_fails_until_it_is_repaired);

    cluster.power_off(11);
    cluster.destroy().says("The machine was not wiped");
}

fn install_with_short_certificates(cluster: &Cluster, hosts: &[u8]) {
    for host in hosts {
        put(&cluster.host(*host), "/etc/default/k3s", "CATTLE_NEW_SIGNED_CERT_EXPIRATION_DAYS=30");
    }
    cluster.try_apply().ok();
    cluster.save_output("kubeconfig");
    hosts.iter().for_each(|host| drop(cluster.host(*host).sh("rm /etc/default/k3s").ok()));
}

fn renews_certificates_one_node_at_a_time(cluster: &Cluster, hosts: &[u8]) {
    let expiry = || cluster.state("k3s_agent.node[\"21\"]")["certificates_expire_at"].to_string();
    cluster.run(&["refresh"]).ok();
    let soon = expiry();
    cluster.apply().says("its certificates expire at");
    cluster.assert_rolled(hosts, 0);
    assert!(expiry() > soon);
}

fn a_plan_names_the_keys_of_config_and_no_value(cluster: &Cluster) {
    let config = "config = yamlencode({ etcd-s3-secret-key = \"S3cretValue\" })";
    for place in ["server", "cluster"] {
        cluster.add(place, config);
        cluster.run(&["plan"]).ok().says("etcd-s3-secret-key").never_says("S3cretValue");
        cluster.edit(config, "");
    }
}

fn a_setting_that_hangs_the_kubelet_stops_at_the_first_agent(cluster: &Cluster) {
    let setting = "container-runtime-endpoint = \"unix:///run/absent.sock\"";
    stops_at_the_first_agent(cluster, setting, "Waiting for CRI startup");
}

fn stops_at_the_first_agent(cluster: &Cluster, setting: &str, cause: &str) {
    let before = AGENTS.map(|host| cluster.last_outage(host).0);
    let config = format!("config = yamlencode({{ {setting} }})");
    cluster.add("agent", &config);
    let failed = cluster.try_apply().fails().says(cause).says("the rollout stopped at");
    failed.says("files were restored");
    let after = AGENTS.map(|host| cluster.last_outage(host).0);
    assert_eq!(before.iter().zip(after).filter(|(old, new)| *old != new).count(), 1);

    cluster.edit(&config, "");
    cluster.apply();
    let (key, _) = setting.split_once(' ').unwrap();
    for agent in AGENTS.map(|host| cluster.host(host)) {
        agent.sh("cat /etc/rancher/k3s/config.yaml").ok().never_says(key);
    }
}

fn a_budget_stops_an_upgrade_and_a_budget_or_a_volume_a_removal(cluster: &Cluster) {
    cluster.kubectl("wait serviceaccount/default --for=create --timeout=60s");
    cluster.deploy_on("n21");
    cluster.kubectl("create pdb keep --selector=app=web --min-available=1");
    cluster.kubectl("wait pdb/keep --for=jsonpath={.status.currentHealthy}=1");

    cluster.edit(&format!("{OLD:?}"), &format!("each.key == \"22\" ? {OLD:?} : {NEW:?}"));
    cluster.try_apply().fails_with("disruption budget keep");
    assert_eq!(cluster.nodes("spec.unschedulable"), [""; 0]);
    assert_eq!(cluster.nodes("status.nodeInfo.kubeletVersion"), [NEW, OLD, OLD]);

    cluster.set_hosts(&[11, 22]);
    cluster.try_apply().fails_with("disruption budget keep");
    cluster.bind_local_volume_on("n21");
    cluster.try_apply().fails_with("local (claim shop/db)").says("SLIPWAY_FORCE_REMOVAL");
    let forced = |nodes| {
        let variable = format!("SLIPWAY_FORCE_REMOVAL={nodes}");
        cluster.exec("env", &[&variable, cluster.cli.program(), "apply", "-auto-approve"])
    };
    forced("n2,n22").fails_with("local (claim shop/db)");
    forced("n22,n21").ok().says("removed with pods still on it").says("keep");
    assert_eq!(cluster.node_names(), ["n11", "n22"]);
}

fn an_upgrade_whose_kubelet_reports_and_then_dies_fails_until_it_is_repaired(cluster: &Cluster) {
    // No file of the provider's holds the setting, so putting those back repairs nothing.
    let agent = cluster.host(22);
    put(&agent, "/etc/rancher/k3s/config.yaml.d/own.yaml", "protect-kernel-defaults: true");
    cluster.kubectl("delete deployment/web pdb/keep");
    cluster.deploy_on("n22");
    cluster.run_pod_on("n22");
    let evicted = cluster.deployed_pod();
    cluster.edit(OLD, NEW);
    cluster.try_apply().fails_with("invalid kernel flag");
    assert_eq!(cluster.nodes("status.nodeInfo.kubeletVersion"), [NEW; 2]);
    cluster.try_apply().fails_with("invalid kernel flag").says("the last change was not finished");

    let wanted = "vm.overcommit_memory=1\nkernel.panic=10\nkernel.panic_on_oops=1";
    put(&agent, "/etc/sysctl.d/90-kubelet.conf", wanted);
    cluster.apply();
    assert_eq!(cluster.nodes("spec.unschedulable"), [""; 0]);
    step((cluster, evicted), the_drain_has_chased_no_replacement_and_spared_the_bare_pod);
}

fn the_drain_has_chased_no_replacement_and_spared_the_bare_pod(
    (cluster, evicted): (&Cluster, String),
) {
    assert_ne!(cluster.deployed_pod(), evicted);
    cluster.kubectl("get pod web");
}

mod soak {
    use super::*;
    use crate::cluster::voters;

    #[test]
    #[ignore = "long: run by make soak"]
    fn a_setting_that_ends_the_kubelet_stops_at_the_first_agent() {
        let cluster = Cluster::running(Cli::Tofu, &ALL);
        stops_at_the_first_agent(&cluster, "protect-kernel-defaults = true", "invalid kernel flag");
    }

    #[test]
    #[ignore = "long: run by make soak"]
    fn an_agent_restarts_after_its_server_for_a_cluster_setting_that_it_reads() {
        let cluster = Cluster::running(Cli::Tofu, &[11, 21]);
        let installed = cluster.last_outage(21).1;
        cluster.add("cluster", "config = \"disable-network-policy: true\"");
        cluster.apply();
        cluster.assert_rolled(&[11, 21], installed);
    }

    #[test]
    #[ignore = "long: run by make soak"]
    fn three_servers_renew_their_certificates_before_the_agent() {
        let hosts = [11, 12, 13, 21];
        let cluster = Cluster::planned(Cli::Terraform, &hosts);
        install_with_short_certificates(&cluster, &hosts);
        cluster.loses_no_write(|| renews_certificates_one_node_at_a_time(&cluster, &hosts));
        assert_eq!(voters(&cluster.host(11)), ["n11", "n12", "n13"]);
    }
}
