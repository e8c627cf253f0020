//! Settings of the whole cluster that take more than a restart of each server.

use crate::by_hand::put;
use crate::cluster::Cluster;
use crate::story::step;
use crate::support::Cli;
use crate::support::hosts::Shell;

const ENCRYPTED: &str = "secrets-encryption: true";

#[test]
#[ignore = "needs root"]
fn a_change_by_hand_is_kept_and_an_agent_follows_its_server() {
    let mut cluster = Cluster::planned(Cli::Tofu, &[11, 21]);
    cluster.add("agent", "config = \"kubelet-arg: [root-dir=/var/lib/kubelet]\"");
    cluster.bootstrap();
    step(&cluster, an_emptied_config_file_can_be_put_back);
    step(&cluster, encryption_that_is_switched_on_by_hand_is_kept_and_can_be_declared);
    cluster.set_env("TF_CLI_ARGS_apply", "-parallelism=1");
    step(&cluster, an_agent_that_comes_first_does_not_restart_before_its_server);
    step(&cluster, an_import_keeps_the_id_that_it_is_given);
}

fn an_emptied_config_file_can_be_put_back(cluster: &Cluster) {
    cluster.host(21).sh(": >/etc/rancher/k3s/config.yaml").ok();
    cluster.run(&["refresh"]).ok();
    cluster.run(&["plan"]).ok().says("Changed in `config`: kubelet-arg");
}

fn encryption_that_is_switched_on_by_hand_is_kept_and_can_be_declared(cluster: &Cluster) {
    let server = cluster.host(11);
    put(&server, "/etc/rancher/k3s/config.yaml", ENCRYPTED);
    cluster.run(&["plan"]).fails_with("`secrets-encryption` is true on its host");
    cluster.add("cluster", &format!("config = \"{{{ENCRYPTED}}}\""));
    cluster.run(&["plan"]).fails_with("k3s secrets-encrypt");

    server.sh("systemctl restart k3s").ok();
    server.until("kubectl get node n11 -o yaml | grep -e --secrets-encryption");
    cluster.kubectl("create secret generic kept --from-literal a=b");
    cluster.run(&["plan"]).ok();
}

fn an_agent_that_comes_first_does_not_restart_before_its_server(cluster: &Cluster) {
    let since = cluster.last_outage(11).1;
    cluster.edit(ENCRYPTED, &format!("{ENCRYPTED}, disable-network-policy: true"));
    let first = cluster.run(&["apply", "-auto-approve", "-target=k3s_agent.node"]);
    first.fails_with("n11 still runs with the old `disable-network-policy`");
    cluster.run(&["apply", "-auto-approve", "-target=k3s_server.node"]).ok();
    cluster.apply();
    cluster.assert_rolled(&[11, 21], since);
    cluster.kubectl("get secret kept");
}

fn an_import_keeps_the_id_that_it_is_given(cluster: &Cluster) {
    let id = "0".repeat(64);
    cluster.run(&["state", "rm", "k3s_cluster.this"]).ok();
    cluster.run(&["import", "k3s_cluster.this", &format!("198.18.77.11,{id}")]).ok();
    assert_eq!(cluster.state("k3s_cluster.this")["handle"]["id"], id);
}
