provider "talos" {}

resource "talos_machine_secrets" "this" {}

import {
  to = talos_machine_secrets.this
  id = "secrets.yaml" # from talosctl gen secrets
}

resource "talos_machine_config" "cp1" {
  cluster_name        = "lab"
  cluster_endpoint    = "https://192.0.2.10:6443"
  machine_secrets     = talos_machine_secrets.this.machine_secrets
  control_plane_nodes = ["192.0.2.11", "192.0.2.12", "192.0.2.13"]
  machine_type        = "controlplane"
  node                = "192.0.2.11"
  install_disk        = "/dev/vda"
  install_image       = data.talos_image_factory_urls.this.urls.installer
  kubernetes_version  = "v1.34.3"

  # The control planes share the endpoint's address. Leave this out if a load balancer has it.
  config_patches = [yamlencode({ apiVersion = "v1alpha1", kind = "Layer2VIPConfig", name = "192.0.2.10", link = "eth0" })]
}

import {
  to = talos_machine_config.cp1
  id = "192.0.2.11"
}

resource "talos_machine_configuration_apply" "cp1" {
  node                        = "192.0.2.11"
  client_configuration        = talos_machine_secrets.this.client_configuration
  machine_configuration_input = data.talos_machine_configuration.control_plane.machine_configuration
}

import {
  to = talos_machine_configuration_apply.cp1
  id = "192.0.2.11"
}

resource "talos_machine_bootstrap" "this" {
  node                 = talos_machine_configuration_apply.cp1.node
  client_configuration = talos_machine_secrets.this.client_configuration
}

import {
  to = talos_machine_bootstrap.this
  id = "192.0.2.11"
}

resource "talos_cluster_kubeconfig" "admin" {
  node                 = talos_machine_config.cp1.node
  client_configuration = talos_machine_secrets.this.client_configuration
}

resource "talos_image_factory_schematic" "this" {
  schematic = yamlencode({
    customization = { systemExtensions = { officialExtensions = ["siderolabs/qemu-guest-agent"] } }
  })
}

import {
  to = talos_image_factory_schematic.this
  id = "ce4c980550dd2ab1b17bbf2b08801c7eb59418eafe8f279833297925d67c7515"
}

data "talos_machine_configuration" "control_plane" {
  cluster_name     = "lab"
  cluster_endpoint = "https://192.0.2.10:6443" # a load balancer, or a VIP from a patch
  machine_type     = "controlplane"
  machine_secrets  = talos_machine_secrets.this.machine_secrets
  config_patches   = [yamlencode({ machine = { install = { disk = "/dev/vda" } } })]
}

data "talos_client_configuration" "admin" {
  cluster_name         = "lab"
  client_configuration = talos_machine_secrets.this.client_configuration
  endpoints            = ["192.0.2.11"]
}

data "talos_cluster_kubeconfig" "admin" {
  node                 = "192.0.2.11"
  client_configuration = talos_machine_secrets.this.client_configuration
}

data "talos_cluster_health" "this" {
  client_configuration = talos_machine_secrets.this.client_configuration
  endpoints            = ["192.0.2.11"]
  control_plane_nodes  = ["192.0.2.11"]
}

data "talos_machine_disks" "cp1" {
  node                 = "192.0.2.11"
  client_configuration = talos_machine_secrets.this.client_configuration
}

data "talos_image_factory_versions" "all" {}

data "talos_image_factory_extensions_versions" "qemu" {
  talos_version = "v1.12.6"
  filters       = { names = ["qemu"] }
}

data "talos_image_factory_overlays_versions" "all" {
  talos_version = "v1.12.6"
}

data "talos_image_factory_urls" "this" {
  schematic_id  = talos_image_factory_schematic.this.id
  talos_version = "v1.12.6"
  platform      = "nocloud"
}

ephemeral "talos_machine_secrets" "new" {}

ephemeral "talos_machine_configuration" "worker" {
  cluster_name     = "lab"
  cluster_endpoint = "https://192.0.2.10:6443" # a load balancer, or a VIP from a patch
  machine_type     = "worker"
  machine_secrets  = talos_machine_secrets.this.machine_secrets
}

ephemeral "talos_client_configuration" "admin" {
  cluster_name    = "lab"
  machine_secrets = talos_machine_secrets.this.machine_secrets
}

ephemeral "talos_cluster_kubeconfig" "admin" {
  cluster_name    = "lab"
  endpoint        = "https://192.0.2.10:6443"
  machine_secrets = talos_machine_secrets.this.machine_secrets
}

ephemeral "talos_cluster_health" "this" {
  client_configuration = ephemeral.talos_client_configuration.admin.client_configuration
  endpoints            = ["192.0.2.11"]
  control_plane_nodes  = ["192.0.2.11"]
}

output "installer" {
  value = provider::talos::image_factory_urls("https://factory.talos.dev", talos_image_factory_schematic.this.id, "v1.12.6", "nocloud", "amd64").installer
}
