# The user's, as TF_VAR_*.
variable "cluster_endpoint" { default = null }
variable "install_disk" { default = "/dev/sda" }
variable "install_image" { default = null }
variable "talos_version" { default = null }
variable "kubernetes_from" { default = "v1.33.4" }
variable "kubernetes_to" { default = "v1.34.3" }
variable "config_patches" {
  type    = list(string)
  default = []
}

# The test's.
variable "name" { type = string }
variable "control_planes" { type = list(string) }
variable "worker" { type = string }
variable "exempt_namespace" { default = null }
variable "upgraded" { default = false }
variable "restore_snapshot" { default = null }

locals {
  nodes = merge(
    { for index, address in var.control_planes : "cp${index + 1}" => address },
    { worker = var.worker },
  )
  kubernetes_version = var.upgraded ? var.kubernetes_to : var.kubernetes_from
  exemption = var.exempt_namespace == null ? [] : [yamlencode({
    cluster = { apiServer = { admissionControl = [{
      name          = "PodSecurity"
      configuration = { exemptions = { namespaces = [var.exempt_namespace] } }
    }] } }
  })]
}

resource "talos_machine_secrets" "this" {}

resource "talos_machine_config" "node" {
  for_each            = local.nodes
  cluster_name        = var.name
  cluster_endpoint    = coalesce(var.cluster_endpoint, "https://${var.control_planes[0]}:6443")
  machine_secrets     = talos_machine_secrets.this.machine_secrets
  control_plane_nodes = var.control_planes
  machine_type        = each.key == "worker" ? "worker" : "controlplane"
  node                = each.value
  hostname            = "${var.name}-${each.key}"
  install_disk        = var.install_disk == "" ? null : var.install_disk
  install_image       = var.install_image
  talos_version       = var.talos_version
  kubernetes_version  = local.kubernetes_version
  config_patches      = concat(var.config_patches, each.key == "worker" ? [] : local.exemption)
  restore_snapshot    = each.key == "worker" ? null : var.restore_snapshot
}

data "talos_client_configuration" "this" {
  cluster_name         = var.name
  client_configuration = talos_machine_secrets.this.client_configuration
}

output "talosconfig" {
  value     = data.talos_client_configuration.this.talos_config
  sensitive = true
}

output "kubernetes_version" {
  value = "v${trimprefix(local.kubernetes_version, "v")}"
}
