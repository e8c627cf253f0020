//! One server's files, and their drift.

use crate::by_hand;
use crate::cluster::{Cluster, NEW, OLD};
use crate::story::step;
use crate::support::Cli;
use crate::support::hosts::Shell;

const AWKWARD: &str = "it's \"$(touch /srv/injected)\" `id` \\ %s";

const SETTINGS: &str = r#"
    config      = yamlencode({ disable = ["traefik"] })
    registries  = yamlencode({ configs = { "mirror.test" = { auth = { password = "MARKER-of-the-registry" } } } })
    environment = { AWKWARD = file("awkward") }
    labels      = { zone = "a", "node-role.kubernetes.io/storage" = "true" }
    taints      = ["dedicated=db:NoSchedule"]
    manifests = {
      note = yamlencode({ apiVersion = "v1", kind = "ConfigMap", data = { text = "${file("awkward")}\n" }, metadata = { name = "note", namespace = "default" } })
    }"#;

#[test]
#[ignore = "needs root"]
fn a_server_is_installed_privately_and_its_drift_is_repaired() {
    let mut cluster = Cluster::planned(Cli::Tofu, &[11]);
    cluster.put("awkward", AWKWARD);
    cluster.add("cluster", "sqlite = true\ntoken = \"MARKER-of-the-servers\"");
    cluster.add("server", SETTINGS);
    cluster.edit("wait    = \"0s\"", "depends_on = [k3s_server.node]");
    step(&mut cluster, one_login_installs_it_and_logs_no_secret);
    step(&cluster, awkward_settings_arrive_as_they_are);
    step(&cluster, no_other_user_can_read_a_secret);
    step(&cluster, labels_and_taints_change_with_no_restart);
    step(&cluster, a_binary_that_was_replaced_by_hand_still_gets_its_restart);
    step(&cluster, an_edited_config_and_a_stopped_service_are_repaired);
    step(&cluster, a_bad_flag_puts_the_previous_files_back);

    cluster.destroy();
    assert!(!cluster.is_installed(11));
}

fn one_login_installs_it_and_logs_no_secret(cluster: &mut Cluster) {
    let host = cluster.host(11);
    host.wait_for_cloud_init();
    cluster.set_env("TF_LOG", "trace");
    cluster.try_apply().ok().says("bootstrapping the cluster").never_says("MARKER");
    cluster.set_env("TF_LOG", "");
    assert_eq!(host.sh("journalctl -u ssh | grep -c Accepted").stdout, "1\n");
    cluster.assert_settled().never_says("Warning");
}

fn awkward_settings_arrive_as_they_are(cluster: &Cluster) {
    let host = cluster.host(11);
    cluster.save_output("kubeconfig");
    cluster.kubectl("config view").says("https://198.18.77.10:6443");
    cluster.kubectl("get node n11 --show-labels").says("storage").says("zone=a");
    assert_eq!(cluster.nodes("spec.taints[?(@.key==\"dedicated\")].value"), ["db"]);
    let note = host.until("kubectl get configmap note -o jsonpath={.data.text}");
    assert_eq!(note.stdout, format!("{AWKWARD}\n"));
    let variables = "tr '\\0' '\\n' </proc/$(systemctl show k3s --value -p MainPID)/environ";
    assert!(host.sh(variables).stdout.contains(&format!("AWKWARD={AWKWARD}\n")));
    host.sh("test ! -e /srv/injected; cd /usr/local/bin; ls k3s-uninstall.sh k3s-killall.sh").ok();
}

fn no_other_user_can_read_a_secret(cluster: &Cluster) {
    let host = cluster.host(11);
    let secrets =
        "grep -rl MARKER /etc /usr/local /var/lib/rancher /var/log /tmp /home 2>/dev/null";
    host.sh(secrets).says("/etc/rancher/k3s/registries.yaml");
    assert_eq!(
        host.sh(&format!("setpriv --reuid 65534 --regid 65534 --clear-groups {secrets}")).stdout,
        ""
    );
    host.sh("journalctl; ps -eo args").ok().says("COMMAND=").never_says("MARKER");
}

fn labels_and_taints_change_with_no_restart(cluster: &Cluster) {
    let started = cluster.last_outage(11);
    cluster.kubectl("label node n11 zone=b others=kept --overwrite");
    cluster.edit("taints      = [\"dedicated=db:NoSchedule\"]", "");
    cluster.apply().never_says("restart");
    cluster.kubectl("get node n11 -o yaml").says("zone: a").says("others: kept");
    assert_eq!(cluster.nodes("spec.taints[?(@.key==\"dedicated\")].value"), [""; 0]);
    assert_eq!(cluster.last_outage(11), started);
}

fn a_binary_that_was_replaced_by_hand_still_gets_its_restart(cluster: &Cluster) {
    by_hand::download(&cluster.world, &cluster.host(11), NEW);
    cluster.edit(OLD, NEW);
    cluster.apply().says("upgrades k3s on n11");
    assert_eq!(cluster.nodes("status.nodeInfo.kubeletVersion"), [NEW]);
}

fn an_edited_config_and_a_stopped_service_are_repaired(cluster: &Cluster) {
    let host = cluster.host(11);
    host.sh("echo 'debug: true' >>/etc/rancher/k3s/config.yaml; systemctl stop k3s").ok();
    cluster.apply().says("Changed in `config`: debug.").says("the service is not running");
    host.sh("cat /etc/rancher/k3s/config.yaml").never_says("debug");
}

fn a_bad_flag_puts_the_previous_files_back(cluster: &Cluster) {
    let host = cluster.host(11);
    cluster.edit("disable =", "kube-apiserver-arg = [\"no-such-flag=a\"], disable =");
    cluster.try_apply().fails_with("no-such-flag").says("configuration files were restored");
    host.until("kubectl get node n11");
    host.sh("cat /etc/rancher/k3s/config.yaml").never_says("no-such-flag");
}
