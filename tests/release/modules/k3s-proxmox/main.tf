terraform {
  required_providers {
    proxmox = { source = "slipway/proxmox" }
    k3s     = { source = "slipway/k3s" }
  }
}

locals {
  nodes = merge(
    { for name, address in var.servers : name => merge(var.server_size, { address = address }) },
    { for name, address in var.agents : name => merge(var.agent_size, { address = address }) },
  )
  ip = { for name, node in local.nodes : name => split("/", node.address)[0] }
}

resource "proxmox_vm" "node" {
  for_each = local.nodes
  name     = "${var.name}-${each.key}"
  # By address, so that adding a node moves no other.
  node_name         = element(var.proxmox_nodes, tonumber(split(".", local.ip[each.key])[3]))
  migrate           = true
  reboot_group      = var.name
  reboot_ready_port = contains(keys(var.servers), each.key) ? 6443 : 22

  clone { vm_id = var.template_id }
  cpu { cores = each.value.cores }
  memory { dedicated = each.value.memory }
  disk {
    interface    = var.disk.interface
    datastore_id = var.disk.datastore_id
    size         = each.value.disk
  }
  initialization {
    datastore_id = var.disk.datastore_id
    user_account {
      username = var.user
      keys     = var.ssh_public_keys
    }
    ip_config {
      ipv4 {
        address = each.value.address
        gateway = var.gateway
      }
    }
  }
}

resource "k3s_cluster" "this" {
  name     = var.name
  endpoint = coalesce(var.endpoint, "https://${local.ip[keys(var.servers)[0]]}:6443")
  servers  = [for name in keys(var.servers) : local.ip[name]]
  config   = yamlencode(var.config)
}

resource "k3s_server" "node" {
  for_each              = var.servers
  cluster               = k3s_cluster.this.handle
  name                  = each.key
  version               = var.k3s_version
  machine_id            = proxmox_vm.node[each.key].uuid
  ssh                   = { host = local.ip[each.key], user = var.user }
  allow_cluster_rebuild = var.allow_cluster_rebuild
}

resource "k3s_agent" "node" {
  for_each   = var.agents
  cluster    = k3s_cluster.this.handle
  name       = each.key
  version    = var.k3s_version
  machine_id = proxmox_vm.node[each.key].uuid
  ssh        = { host = local.ip[each.key], user = var.user }
  depends_on = [k3s_server.node]
}

resource "k3s_kubeconfig" "admin" {
  cluster    = k3s_cluster.this.handle
  depends_on = [k3s_server.node]
}
