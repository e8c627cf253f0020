//! Taking over a cluster that Slipway did not make.

use crate::cluster::{Cluster, NODES, resource};
use crate::support::{Cli, until};

#[test]
fn a_node_that_talosctl_made_is_imported_without_a_reboot() {
    let cluster = Cluster::planned(Cli::Terraform, NODES, &[11]);
    cluster.await_maintenance(11);
    let script = format!(
        "talosctl gen secrets --talos-version v1.11 &&
         talosctl gen config lab https://{}:6443 --with-secrets secrets.yaml --talos-version v1.11 \
           --kubernetes-version 1.33.4 --config-patch 'machine: {{network: {{hostname: n11}}}}' &&
         talosctl apply-config --insecure -n {1} -f controlplane.yaml &&
         for try in $(seq 200); do talosctl -e {1} -n {1} bootstrap && exit; sleep 0.2; done; false",
        cluster.address(10),
        cluster.address(11),
    );
    cluster.exec("sh", &["-c", &script]).ok();
    // Talos accepts a Bootstrap well before etcd has any data.
    let machine = cluster.machine(11);
    cluster.world.wait(until("the cluster", || machine.serves_kubernetes()));
    let (boots, config) = (cluster.boots(), cluster.config_of(11));

    cluster.run(&["import", "talos_machine_secrets.this", "secrets.yaml"]).ok();
    cluster.run(&["import", &resource(11), &cluster.address(11)]).ok();
    cluster.apply().never_says("These settings change");
    assert_eq!((cluster.boots(), cluster.config_of(11)), (boots, config));
    // The oldest contract that gives the same config.
    assert_eq!(cluster.state(&resource(11))["talos_version"], "v1.8");
    assert_eq!(cluster.times_bootstrapped(), 1);
}
