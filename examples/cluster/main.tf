terraform {
  required_providers { slipway = { source = "slipway/slipway" } }
}

resource "slipway_cluster" "lab" {
  name               = "lab"
  kubernetes_version = "v1.34.3"
  talos              = { version = "v1.12.6" }
  proxmox            = {} # any host, with local-lvm and vmbr0
  network            = { addresses = "192.0.2.11-192.0.2.99", gateway = "192.0.2.1/24", vip = "192.0.2.10" }
  control_plane      = { size = 3, machine = { cores = 2, memory = 4096, disk = 40 } }
}

resource "slipway_node_pool" "general" {
  cluster = slipway_cluster.lab.handle
  name    = "general"
  size    = 2
  machine = { cores = 4, memory = 8192, disk = 100 }
}

output "kubeconfig" {
  value     = slipway_cluster.lab.kubeconfig
  sensitive = true
}
