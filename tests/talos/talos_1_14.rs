//! A cluster of Talos 1.14, with the config of that release.

use slipway_lab::talos::Hardware;

use crate::cluster::{Cluster, NODES};
use crate::story::step;
use crate::support::Cli;

const INSTALLER: &str = "registry.invalid/installer:v1.14.0";
const PATCHES: &str = r#"
    talos_version  = "v1.14"
    config_patches = each.key != "11" ? [] : [
      "{apiVersion: v1alpha1, kind: VolumeConfig, name: ETCD, provisioning: {maxSize: 2GB}}",
      # patch
    ]"#;

#[test]
fn a_cluster_lives_on_talos_1_14() {
    let hcl = NODES.replace("ghcr.io/siderolabs/installer:v1.12.6", INSTALLER);
    let cluster = Cluster::planned(Cli::Tofu, &hcl, &[]);
    cluster.add(PATCHES);
    cluster.add_machine(Hardware { iso: "v1.14.0".parse().ok(), ..cluster.hardware(11) });
    cluster.set_hosts(&[11]);
    let cluster = cluster.bootstrapped();
    step(&cluster, a_worker_that_is_still_installing_is_not_upgraded);
    step(&cluster, a_live_change_ends_when_the_two_api_server_configs_differ_in_version);
    step(&cluster, a_reset_wipes_the_partition_of_etcd);
}

fn a_worker_that_is_still_installing_is_not_upgraded(cluster: &Cluster) {
    let iso = "v1.14.0-rc.1".parse().ok();
    let machine = cluster.add_machine(Hardware { iso, ..cluster.hardware(21) });
    cluster.set_hosts(&[11, 21]);
    // So that the install outlasts the wait for control planes that may have changes too.
    cluster.world.lab().talos().slow_down(3);
    let applied = cluster.try_apply();
    cluster.world.lab().talos().slow_down(1);
    applied.ok();
    assert_eq!((machine.boots(), cluster.calls("Pull").len()), (2, 0));
    assert_eq!(cluster.node_names(), ["n11", "n21"]);
}

fn a_live_change_ends_when_the_two_api_server_configs_differ_in_version(cluster: &Cluster) {
    let issuers = "{apiVersion: v1alpha1, kind: KubeServiceAccountConfig, \
                   accepted: {issuers: ['https://old.invalid']}}";
    cluster.edit("# patch", &format!("{issuers:?},"));
    cluster.most_api_servers_down_during(&[11], || drop(cluster.apply().says("without a reboot")));
    let table = cluster.talosctl(11, &["get", "apiserverconfigs"]).ok().stdout;
    let versions = table.lines().skip(1).filter_map(|line| line.split_whitespace().last());
    assert_eq!(Vec::from_iter(versions), ["2", "1"], "{table}");
}

fn a_reset_wipes_the_partition_of_etcd(cluster: &Cluster) {
    assert!(cluster.machine(11).has_etcd_files());
    cluster.destroy();
    cluster.await_maintenance(11);
    assert!(!cluster.machine(11).has_etcd_files());
}
