# Two servers that keep their data in MariaDB, behind nginx, and an agent.
# Set PROXMOX_VE_ENDPOINT and PROXMOX_VE_API_TOKEN.
terraform {
  required_providers {
    proxmox = { source = "slipway/proxmox" }
    k3s     = { source = "slipway/k3s" }
    random  = { source = "hashicorp/random" }
  }
}

provider "k3s" {
  ssh = { user = "k3s", private_key = file(pathexpand(var.ssh_key_file)) }
}

locals {
  k3s_version = "v1.34.3+k3s1"
  support     = cidrhost(var.subnet, 10)
  servers     = { server1 = cidrhost(var.subnet, 11), server2 = cidrhost(var.subnet, 12) }
  agents      = { agent1 = cidrhost(var.subnet, 21) }
  public_key  = trimspace(file(pathexpand("${var.ssh_key_file}.pub")))
  proxy       = var.http_proxy == null ? null : { url = var.http_proxy, no_proxy = [var.subnet] }
}

resource "proxmox_vm" "node" {
  for_each     = merge(local.servers, local.agents)
  name         = each.key
  node_name    = "pve01"
  reboot_group = "lab"

  clone { vm_id = 9000 }
  cpu { cores = 2 }
  memory { dedicated = 4096 }
  disk {
    interface = "scsi0"
    size      = 20
  }
  initialization {
    user_account {
      username = "k3s"
      keys     = [local.public_key]
    }
    ip_config {
      ipv4 {
        address = "${each.value}/24"
        gateway = cidrhost(var.subnet, 1)
      }
    }
  }
}

resource "k3s_cluster" "this" {
  name     = "lab"
  endpoint = "https://${local.support}:6443"
  servers  = values(local.servers)
  config   = yamlencode({ disable = var.disable, tls-san = var.api_hostnames })
  # Go's MySQL driver takes the password as it is, with no escaping.
  datastore_endpoint = "mysql://k3s:${local.database_password}@tcp(${local.support}:3306)/k3s"
}

resource "k3s_server" "node" {
  for_each   = local.servers
  cluster    = k3s_cluster.this.handle
  name       = each.key
  version    = local.k3s_version
  machine_id = proxmox_vm.node[each.key].uuid
  ssh        = { host = each.value }
  proxy      = local.proxy
  taints     = ["CriticalAddonsOnly=true:NoExecute"]
  depends_on = [proxmox_vm.support]
}

resource "k3s_agent" "node" {
  for_each   = local.agents
  cluster    = k3s_cluster.this.handle
  name       = each.key
  version    = local.k3s_version
  machine_id = proxmox_vm.node[each.key].uuid
  ssh        = { host = each.value }
  proxy      = local.proxy
  labels     = { "node-role.kubernetes.io/worker" = "true" }
  depends_on = [k3s_server.node]
}

resource "k3s_kubeconfig" "admin" {
  cluster    = k3s_cluster.this.handle
  depends_on = [k3s_server.node]
}

output "kubeconfig" {
  value     = k3s_kubeconfig.admin.kubeconfig_raw
  sensitive = true
}
