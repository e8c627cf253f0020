//! The types of siderolabs' provider that act on nodes.

mod control_planes;
mod credentials;
mod health;
mod nodes;
mod switching;
mod talosctl;
mod write_only;

use crate::cluster::Cluster;
use crate::support::Cli;

/// A cluster as users of that provider write it.
pub const SIDEROLABS: &str = r#"
    variable "hosts" { type = set(string) }
    resource "talos_machine_secrets" "this" {}

    data "talos_machine_configuration" "this" {
      for_each           = var.hosts
      cluster_name       = "lab"
      cluster_endpoint   = "https://NET.10:6443"
      machine_type       = tonumber(each.key) < 20 ? "controlplane" : "worker"
      machine_secrets    = talos_machine_secrets.this.machine_secrets
      talos_version      = "v1.11"
      kubernetes_version = "v1.33.4"
      config_patches = [yamlencode({ machine = {
        install = { image = "ghcr.io/siderolabs/installer:v1.12.6" }
        network = { hostname = "n${each.key}" }
      } })]
    }
    resource "talos_machine_configuration_apply" "this" {
      for_each                    = var.hosts
      client_configuration        = talos_machine_secrets.this.client_configuration
      machine_configuration_input = data.talos_machine_configuration.this[each.key].machine_configuration
      node                        = "NET.${each.key}"
      # more
    }
    resource "talos_machine_bootstrap" "this" {
      client_configuration = talos_machine_secrets.this.client_configuration
      node                 = "NET.11"
      depends_on           = [talos_machine_configuration_apply.this]
    }
    resource "talos_cluster_kubeconfig" "this" {
      client_configuration = talos_machine_secrets.this.client_configuration
      node                 = talos_machine_bootstrap.this.node
    }"#;

pub const HEALTH: &str = r#"
    data "talos_cluster_health" "this" {
      client_configuration = talos_machine_secrets.this.client_configuration
      endpoints            = ["NET.11"]
      control_plane_nodes  = [for host in var.hosts : "NET.${host}" if tonumber(host) < 20]
      worker_nodes         = [for host in var.hosts : "NET.${host}" if tonumber(host) >= 20]
      timeouts             = { read = "150s" }
      depends_on           = [talos_machine_bootstrap.this, talos_machine_configuration_apply.this]
    }"#;

pub fn healthy(cli: Cli, hosts: &[u8]) -> Cluster {
    Cluster::planned(cli, &[SIDEROLABS, HEALTH].concat(), hosts).bootstrapped()
}

fn applied(host: u8) -> String {
    format!("talos_machine_configuration_apply.this[\"{host}\"]")
}
