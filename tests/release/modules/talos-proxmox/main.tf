terraform {
  required_providers {
    proxmox = { source = "slipway/proxmox" }
    talos   = { source = "slipway/talos" }
  }
}

locals {
  nodes = merge(
    { for name, cidr in var.control_planes : name => merge(var.control_plane_size, { cidr = cidr, role = "controlplane" }) },
    { for name, cidr in var.workers : name => merge(var.worker_size, { cidr = cidr, role = "worker" }) },
  )
  ip = { for name, node in local.nodes : name => split("/", node.cidr)[0] }
  # By address, so that adding a node moves no other.
  host              = { for name, ip in local.ip : name => element(var.proxmox_nodes, tonumber(split(".", ip)[3])) }
  control_plane_ips = [for name in keys(var.control_planes) : local.ip[name]]
  vip_patch         = yamlencode({ apiVersion = "v1alpha1", kind = "Layer2VIPConfig", name = var.vip, link = "eth0" })
}

resource "talos_image_factory_schematic" "this" {
  schematic = yamlencode({
    customization = { systemExtensions = { officialExtensions = setunion(var.extensions, ["siderolabs/qemu-guest-agent"]) } }
  })
}

data "talos_image_factory_urls" "this" {
  schematic_id  = talos_image_factory_schematic.this.id
  talos_version = var.talos_release
  platform      = "nocloud"
}

resource "proxmox_download_file" "iso" {
  for_each     = toset(var.proxmox_nodes)
  node_name    = each.key
  datastore_id = var.iso_datastore_id
  content_type = "iso"
  file_name    = "${var.name}-talos-${each.key}.iso" # a shared storage gets one for each node too
  url          = data.talos_image_factory_urls.this.urls.iso
}

resource "proxmox_vm" "node" {
  for_each          = local.nodes
  name              = "${var.name}-${each.key}"
  node_name         = local.host[each.key]
  reboot_group      = var.name
  reboot_ready_port = each.value.role == "worker" ? 50000 : 6443
  boot_order        = ["virtio0", "ide3"]
  stop_on_destroy   = true

  agent { enabled = true }
  cpu {
    type  = "x86-64-v2-AES"
    cores = each.value.cores
  }
  memory { dedicated = each.value.memory }
  cdrom { file_id = proxmox_download_file.iso[local.host[each.key]].id }
  disk {
    interface    = "virtio0"
    datastore_id = var.datastore_id
    size         = each.value.disk
  }
  network_device {
    bridge  = var.bridge
    vlan_id = var.vlan_id
  }
  initialization {
    datastore_id = var.datastore_id
    ip_config {
      ipv4 {
        address = each.value.cidr
        gateway = var.gateway
      }
    }
  }
}

resource "talos_machine_secrets" "this" {}

resource "talos_machine_config" "node" {
  for_each              = local.nodes
  cluster_name          = var.name
  cluster_endpoint      = "https://${var.vip}:6443"
  machine_secrets       = talos_machine_secrets.this.machine_secrets
  control_plane_nodes   = local.control_plane_ips
  machine_type          = each.value.role
  node                  = local.ip[each.key]
  hostname              = each.key
  machine_id            = proxmox_vm.node[each.key].uuid
  install_disk          = "/dev/vda"
  install_image         = data.talos_image_factory_urls.this.urls.installer
  talos_version         = "v1.12"
  kubernetes_version    = var.kubernetes_version
  allow_cluster_rebuild = var.allow_cluster_rebuild
  restore_snapshot      = each.value.role == "worker" ? null : var.restore_snapshot
  config_patches        = concat(var.patches.all, each.value.role == "worker" ? var.patches.workers : concat([local.vip_patch], var.patches.control_planes))
}

resource "talos_cluster_kubeconfig" "admin" {
  client_configuration = talos_machine_secrets.this.client_configuration
  node                 = talos_machine_config.node[keys(var.control_planes)[0]].node
}

data "talos_client_configuration" "admin" {
  cluster_name         = var.name
  client_configuration = talos_machine_secrets.this.client_configuration
  endpoints            = local.control_plane_ips
}
