//! A cluster with no load balancer.

use crate::cluster::{Cluster, NODES, TALOSCONFIG, patch_of};
use crate::support::{Cli, World};

const KUBECONFIG: &str = r#"
    resource "talos_cluster_kubeconfig" "admin" {
      client_configuration = talos_machine_secrets.this.client_configuration
      node                 = "NET.10"
      depends_on           = [talos_machine_config.node]
    }
    output "kubeconfig" {
      value     = talos_cluster_kubeconfig.admin.kubeconfig_raw
      sensitive = true
    }"#;

#[test]
fn the_endpoint_is_silent_until_a_vip_claims_it_and_then_gives_a_kubeconfig() {
    let world = World::start();
    let project = world.project(Cli::Tofu, &[NODES, TALOSCONFIG].concat());
    let cluster = Cluster::of(world, project);
    cluster.set_hosts(&[11, 21]);
    let cluster = cluster.bootstrapped();
    cluster.exec("kubectl", &["get", "nodes"]).fails().says("refused");

    let vip = "{apiVersion: v1alpha1, kind: Layer2VIPConfig, name: NET.10, link: eth0}";
    cluster.add(&patch_of(&[11], vip));
    cluster.put("kubeconfig.tf", KUBECONFIG);
    cluster.apply();
    cluster.save_output("kubeconfig");
    assert_eq!(cluster.node_names(), ["n11", "n21"]);
}
