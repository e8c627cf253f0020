terraform {
  required_providers { slipway = { source = "slipway/slipway" } }
}

resource "slipway_cluster" "lab" {
  name               = "lab"
  kubernetes_version = "v1.34.3"
  k3s                = { template = "debian-template", config = yamlencode({ disable = ["traefik"] }) }
  proxmox            = {} # any host, with local-lvm and vmbr0
  network            = { addresses = "192.0.2.11-192.0.2.99", gateway = "192.0.2.1/24", vip = "192.0.2.10" }
  control_plane      = { size = 3, taints = ["CriticalAddonsOnly=true:NoExecute"] }
}

resource "slipway_node_pool" "general" {
  cluster = slipway_cluster.lab.handle
  name    = "general"
  size    = 2
  machine = { cores = 4, memory = 8192, disk = 100 }
  k3s     = { config = yamlencode({ kubelet-arg = ["max-pods=200"] }) }
}

output "kubeconfig" {
  value     = slipway_cluster.lab.kubeconfig
  sensitive = true
}
