//! Growing, shrinking, rebuilding and destroying a running cluster.

use std::time::Duration;

use slipway_lab::talos::Mode;

use crate::cluster::{Cluster, NODES, resource};
use crate::support::{Cli, is_soak, until};

impl Cluster {
    /// Signals the kube-apiserver that this process's lab runs for a host.
    fn signal_api_server(&self, host: u8, signal: &str) {
        let flag = format!("--bind-address={} ", self.address(host));
        let own = std::process::id().to_string();
        self.exec("pkill", &["--signal", signal, "--parent", &own, "--full", "--", &flag]).ok();
    }

    /// A pod that a budget named `keep` protects.
    pub fn pin_pod_to(&self, node: &str) {
        self.run_pod_on(node);
        self.kubectl("wait pod/web --for=condition=Ready");
        self.kubectl("create pdb keep --selector=run=web --min-available=1");
        let status = r#"{"status":{"observedGeneration":1,"disruptionsAllowed":0,"currentHealthy":1,"desiredHealthy":1,"expectedPods":1}}"#;
        self.kubectl(&format!("patch pdb keep --subresource=status --type=merge -p {status}"));
    }
}

/// Reports 2 and 14.
#[test]
fn one_control_plane_becomes_three_and_then_another_one() {
    let cluster = Cluster::running(Cli::Tofu, &[11]);
    cluster.loses_no_write(|| {
        cluster.set_hosts(&[11, 12, 13, 21, 22]);
        cluster.apply();
        assert_eq!(cluster.members(13), ["n11", "n12", "n13"]);
        assert_eq!(cluster.node_names(), ["n11", "n12", "n13", "n21", "n22"]);

        cluster.run_pod_on("n21");
        cluster.set_hosts(&[13, 22]);
        cluster.apply().says("That wipes its config and /var");
    });
    assert_eq!(cluster.members(13), ["n13"]);
    assert_eq!(cluster.node_names(), ["n13", "n22"]);
    cluster.kubectl("get pods").says("No resources found");
    [11, 12, 21].into_iter().for_each(|host| cluster.await_maintenance(host));

    cluster.destroy();
    [13, 22].into_iter().for_each(|host| cluster.await_maintenance(host));
    assert_eq!(cluster.calls("Bootstrap").len(), 1);
}

#[test]
fn a_rebuilt_founder_rejoins_and_a_dead_member_is_removed_through_a_peer() {
    let cluster = Cluster::running(Cli::Terraform, &[11, 12, 13, 21]);
    let founder =
        (11..=13).find(|host| cluster.machine(*host).clusters_bootstrapped() == 1).unwrap();
    let bootstraps = cluster.calls("Bootstrap");
    cluster.loses_no_write(|| {
        cluster.rebuild(founder);
        cluster.rebuild(21);
        cluster.apply().says("is in maintenance mode");
        assert_eq!(cluster.members(founder), ["n11", "n12", "n13"]);
        assert_eq!(cluster.node_names(), ["n11", "n12", "n13", "n21"]);

        cluster.power_off(13);
        cluster.set_hosts(&[11, 13, 21]);
        cluster.try_apply().says("would break etcd's quorum").says("(n13) is down");
        assert_eq!(cluster.members(11), ["n11", "n12", "n13"]);

        cluster.set_hosts(&[11, 12, 14, 21]);
        cluster.apply().says("It was not wiped");
    });
    assert_eq!(cluster.members(14), ["n11", "n12", "n14"]);
    assert_eq!(cluster.node_names(), ["n11", "n12", "n14", "n21"]);
    assert_eq!(cluster.calls("Bootstrap"), bootstraps);

    [11, 12].into_iter().for_each(|host| cluster.power_off(host));
    cluster.destroy();
    [14, 21].into_iter().for_each(|host| cluster.await_maintenance(host));
}

#[test]
fn a_budget_stops_an_upgrade_but_like_a_stall_or_a_finalizer_only_delays_a_removal() {
    let cluster = Cluster::planned(Cli::Tofu, NODES, &[11, 21]);
    cluster.add("drain_timeout = \"2s\"");
    let mut cluster = cluster.founded();
    cluster.pin_pod_to("n21");
    let image = "\"ghcr.io/siderolabs/installer:v1.12.6\"";
    cluster.edit(image, &format!("each.key == \"21\" ? {} : {image}", image.replace(".6", ".7")));
    cluster.try_apply().fails_with("disruption budget keep");
    assert_eq!(cluster.nodes("spec.unschedulable"), [""; 0]);
    assert_eq!(cluster.calls("Upgrade"), [""; 0]);

    cluster.set_hosts(&[11]);
    cluster.kubectl(r#"patch node n21 -p {"metadata":{"finalizers":["lab.example/slow"]}}"#);
    cluster.set_env("TF_LOG_PROVIDER", "info");
    cluster.signal_api_server(11, "STOP");
    let mut removal = cluster.start_apply();
    for wait in ["the Kubernetes API does not answer", "waits for its finalizers: lab.example/slow"]
    {
        cluster.world.wait(until(wait, || removal.stderr().contains(wait) || removal.has_ended()));
        cluster.signal_api_server(11, "CONT");
    }
    std::thread::sleep(Duration::from_secs(2));
    cluster.kubectl(r#"patch node n21 --type=merge -p {"metadata":{"finalizers":null}}"#);
    removal.finish().ok().says("removed with pods still on it").says("disruption budget keep");
    cluster.assert_settled();
    assert_eq!(cluster.node_names(), ["n11"]);
}

#[test]
fn no_order_and_no_parallelism_deadlocks() {
    // `worker` sorts after `node`, and `a_worker` before it.
    let workers = NODES.split_once("resource \"talos_machine_config\"").unwrap().1;
    let workers =
        workers.replace("\"node\"", "\"a_worker\"").replace("var.hosts", "toset([\"21\"])");
    let hcl = format!("{NODES}\nresource \"talos_machine_config\"{workers}");
    let cluster = Cluster::planned(Cli::Terraform, &hcl, &[21]);
    let hosts: &[u8] = if is_soak() { &[11, 12, 13, 22] } else { &[11, 22] };
    cluster.set_hosts(hosts);
    let in_single_file = |verb| cluster.run(&[verb, "-auto-approve", "-parallelism=1"]).ok();
    in_single_file("apply");
    cluster.assert_settled();
    cluster.log_in();
    cluster.edit("v1.33.4", "v1.34.3");
    in_single_file("apply");
    cluster.assert_settled();
    assert_eq!(cluster.nodes("status.nodeInfo.kubeletVersion"), vec!["v1.34.3"; hosts.len() + 1]);
    in_single_file("destroy");
    hosts.iter().chain(&[21]).for_each(|host| cluster.await_maintenance(*host));
}

#[test]
fn thirty_workers_share_a_for_each_with_their_control_planes() {
    let hosts: Vec<u8> = (11..=13).chain(21..=50).collect();
    let cluster = Cluster::running(Cli::Tofu, &hosts);
    assert_eq!(cluster.node_names().len(), 33);
    cluster.destroy();
}

#[test]
fn a_cluster_that_lost_every_disk_is_restored_and_never_silently_emptied() {
    let cluster = Cluster::running(Cli::Tofu, &[11, 21]);
    cluster.kubectl("create secret generic kept --from-literal=a=b");
    cluster.talosctl(11, &["etcd", "snapshot", "saved.snapshot"]).ok();
    let replace = format!("-replace={}", resource(11));
    cluster.run(&["plan", &replace]).fails_with("would destroy the cluster's data");

    cluster.rebuild(11);
    cluster.try_apply().fails_with("Set `restore_snapshot`");
    cluster.add("restore_snapshot = \"saved.snapshot\"");
    cluster.apply();
    cluster.kubectl("get secret kept -o jsonpath={.data.a}").says("Yg==");

    cluster.edit("restore_snapshot = \"saved.snapshot\"", "allow_cluster_rebuild = true");
    cluster.add("machine_id = \"old\"");
    cluster.apply();
    cluster.edit("\"old\"", "each.key == \"11\" ? \"new\" : \"old\"");
    cluster.apply().says("makes a new, empty cluster");
    cluster.kubectl("get secrets").says("No resources found");
    assert_eq!(cluster.machine(21).mode(), Mode::Configured);
}
