provider "slipway" {
  proxmox = { endpoint = "https://pve.example.com:8006" } # the token is in PROXMOX_VE_API_TOKEN
}

resource "slipway_cluster" "lab" {
  name               = "lab"
  kubernetes_version = "v1.34.3"
  talos              = { version = "v1.12.6" }
  proxmox            = { hosts = ["pve01", "pve02", "pve03"] }
  network = {
    addresses = "192.0.2.11-192.0.2.99"
    gateway   = "192.0.2.1/24"
    vip       = "192.0.2.10"
  }
  control_plane = { size = 3, machine = { cores = 2, memory = 4096, disk = 40 } }
}
# Or with k3s, on clones of a Proxmox template:
resource "slipway_cluster" "edge" {
  name               = "edge"
  kubernetes_version = "v1.34.3"
  k3s                = { template = "debian-13", config = yamlencode({ disable = ["traefik"] }) }
  proxmox            = {}
  network = {
    addresses = "192.0.2.111-192.0.2.199"
    gateway   = "192.0.2.1/24"
    vip       = "192.0.2.110"
  }
  control_plane = { size = 3 }
}

# The provider needs `talosconfig` for Talos, or `ssh` for k3s.
import {
  to = slipway_cluster.lab
  id = "lab:101,102,103" # a name, and the VM ID of every control plane
}

resource "slipway_node_pool" "general" {
  cluster = slipway_cluster.lab.handle
  name    = "general"
  size    = 2
  machine = { cores = 4, memory = 8192, disk = 100 }
  labels  = { tier = "general" }
}

# The provider needs `talosconfig` for Talos, or `ssh` for k3s.
import {
  to = slipway_node_pool.general
  id = "general:111,112@192.0.2.22" # with the address of a VM, if Proxmox does not know it
}

ephemeral "slipway_kubeconfig" "admin" {
  cluster  = slipway_cluster.lab.handle
  lifetime = "2h"
}
