terraform {
  required_providers {
    proxmox    = { source = "slipway/proxmox" } # PROXMOX_VE_ENDPOINT, PROXMOX_VE_API_TOKEN
    talos      = { source = "slipway/talos" }
    kubernetes = { source = "hashicorp/kubernetes" }
  }
}

locals {
  vip            = cidrhost(var.subnet, var.vip)
  addresses      = { for name, node in var.nodes : name => cidrhost(var.subnet, node.number) }
  control_planes = [for name, node in var.nodes : name if node.role == "controlplane"]
  pod_subnet     = "10.244.0.0/16"
}

resource "talos_image_factory_schematic" "this" {
  schematic = yamlencode({
    customization = { systemExtensions = { officialExtensions = ["siderolabs/qemu-guest-agent"] } }
  })
}

# A data source that names the resource itself would be read only in the apply, and hide an upgrade from the plan.
locals { schematic_id = talos_image_factory_schematic.this.id }

data "talos_image_factory_urls" "this" {
  schematic_id  = local.schematic_id
  talos_version = var.talos_release
  platform      = "nocloud"
}

resource "proxmox_download_file" "talos" {
  for_each     = toset([for node in var.nodes : node.host])
  node_name    = each.key
  datastore_id = "local"
  content_type = "iso"
  file_name    = "${var.name}-talos.iso"
  url          = data.talos_image_factory_urls.this.urls.iso
}

resource "proxmox_vm" "node" {
  for_each        = var.nodes
  name            = "${var.name}-${each.key}"
  node_name       = each.value.host
  reboot_group    = var.name
  boot_order      = ["virtio0", "ide3"] # the ISO boots only while the disk is empty
  stop_on_destroy = true                # by then the node has left the cluster

  agent { enabled = true }
  cpu {
    type  = "x86-64-v2-AES"
    cores = 4
  }
  memory { dedicated = 4096 }
  cdrom { file_id = proxmox_download_file.talos[each.value.host].id }
  disk {
    interface    = "virtio0"
    datastore_id = var.datastore
    size         = 40
  }
  network_device { bridge = var.bridge }
  initialization {
    datastore_id = var.datastore
    ip_config {
      ipv4 {
        address = "${local.addresses[each.key]}/${split("/", var.subnet)[1]}"
        gateway = cidrhost(var.subnet, 1)
      }
    }
  }
}

resource "talos_machine_secrets" "this" {}

resource "talos_machine_config" "node" {
  for_each            = var.nodes
  cluster_name        = var.name
  cluster_endpoint    = "https://${local.vip}:6443"
  machine_secrets     = talos_machine_secrets.this.machine_secrets
  control_plane_nodes = [for name in local.control_planes : local.addresses[name]]
  machine_type        = each.value.role
  node                = local.addresses[each.key]
  hostname            = each.key
  machine_id          = proxmox_vm.node[each.key].uuid
  install_disk        = "/dev/vda"
  install_image       = data.talos_image_factory_urls.this.urls.installer
  talos_version       = "v1.12" # the config's format, which stays when the release changes
  kubernetes_version  = var.kubernetes_version

  config_patches = [
    # cni.tf installs one afterwards.
    yamlencode({ cluster = { network = { cni = { name = "none" }, podSubnets = [local.pod_subnet] } } }),
    each.value.role == "worker" ? null : yamlencode({
      apiVersion = "v1alpha1"
      kind       = "Layer2VIPConfig"
      name       = local.vip
      link       = "eth0"
    }),
  ]
}

resource "talos_cluster_kubeconfig" "admin" {
  client_configuration = talos_machine_secrets.this.client_configuration
  node                 = talos_machine_config.node[local.control_planes[0]].node
}

data "talos_client_configuration" "admin" {
  cluster_name         = var.name
  client_configuration = talos_machine_secrets.this.client_configuration
  endpoints            = [for name in local.control_planes : local.addresses[name]]
}

output "kubeconfig" {
  value     = talos_cluster_kubeconfig.admin.kubeconfig_raw
  sensitive = true
}

output "talosconfig" {
  value     = data.talos_client_configuration.admin.talos_config
  sensitive = true
}
