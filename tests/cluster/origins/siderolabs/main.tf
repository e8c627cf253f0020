# A cluster as bpg/proxmox and siderolabs/talos are used to make one: no virtual address, and the
# first control plane as the endpoint.
terraform {
  required_providers {
    proxmox = { source = "slipway/proxmox" }
    talos   = { source = "slipway/talos" }
  }
}

variable "subnet" {}

locals {
  first = cidrhost(var.subnet, 11)
  nodes = {
    control = { type = "controlplane", address = local.first }
    worker  = { type = "worker", address = cidrhost(var.subnet, 21) }
  }
}

resource "proxmox_virtual_environment_vm" "node" {
  for_each    = local.nodes
  name        = each.key
  description = "Managed by Terraform"
  tags        = ["talos"]
  node_name   = "pve01"
  boot_order  = ["scsi0", "ide3"]

  cpu {
    type  = "x86-64-v2-AES"
    cores = 2
  }
  memory { dedicated = 4096 }
  cdrom { file_id = "local:iso/talos-v1.12.6-nocloud-amd64-secureboot.iso" }
  disk {
    interface = "scsi0"
    size      = 20
  }
  network_device { bridge = "vmbr0" }
  initialization {
    ip_config {
      ipv4 {
        address = "${each.value.address}/24"
        gateway = cidrhost(var.subnet, 1)
      }
    }
  }
}

resource "talos_machine_secrets" "this" {}

data "talos_machine_configuration" "node" {
  for_each           = local.nodes
  cluster_name       = "home"
  cluster_endpoint   = "https://${local.first}:6443"
  machine_type       = each.value.type
  machine_secrets    = talos_machine_secrets.this.machine_secrets
  talos_version      = "v1.11"
  kubernetes_version = "v1.34.3"
}

resource "talos_machine_configuration_apply" "node" {
  for_each                    = local.nodes
  client_configuration        = talos_machine_secrets.this.client_configuration
  machine_configuration_input = data.talos_machine_configuration.node[each.key].machine_configuration
  node                        = each.value.address
  depends_on                  = [proxmox_virtual_environment_vm.node]
  config_patches = [
    yamlencode({
      machine = {
        install = { disk = "/dev/sda", image = "ghcr.io/siderolabs/installer:v1.12.6" }
        network = { hostname = each.key }
        sysctls = { "vm.max_map_count" = "262144" }
      }
    }),
  ]
}

resource "talos_machine_bootstrap" "this" {
  client_configuration = talos_machine_secrets.this.client_configuration
  node                 = talos_machine_configuration_apply.node["control"].node
}

resource "talos_cluster_kubeconfig" "this" {
  client_configuration = talos_machine_secrets.this.client_configuration
  node                 = talos_machine_bootstrap.this.node
}

data "talos_client_configuration" "this" {
  cluster_name         = "home"
  client_configuration = talos_machine_secrets.this.client_configuration
  endpoints            = [local.first]
}

output "kubeconfig" {
  value     = talos_cluster_kubeconfig.this.kubeconfig_raw
  sensitive = true
}

output "talosconfig" {
  value     = data.talos_client_configuration.this.talos_config
  sensitive = true
}
