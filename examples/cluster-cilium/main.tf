# A cluster whose network is Cilium, which also does kube-proxy's work.
# First render Cilium's manifest, with the settings in values.yaml:
#
#   helm template cilium cilium/cilium --namespace kube-system --values values.yaml >cilium.yaml

terraform {
  required_providers { slipway = { source = "slipway/slipway" } }
}

variable "subnet" {
  type    = string
  default = "192.0.2.0/24"
}

variable "cilium_manifest" {
  type    = string
  default = "cilium.yaml"
}

resource "slipway_cluster" "lab" {
  name               = "lab"
  kubernetes_version = "v1.34.3"
  proxmox            = {}
  control_plane      = { size = 3 }

  network = {
    addresses = "${cidrhost(var.subnet, 11)}-${cidrhost(var.subnet, 99)}"
    gateway   = "${cidrhost(var.subnet, 1)}/${split("/", var.subnet)[1]}"
    vip       = cidrhost(var.subnet, 10)
  }

  talos = {
    version = "v1.12.6"
    config_patches = [yamlencode({
      cluster = {
        network = { cni = { name = "none" } }
        proxy   = { disabled = true }
      }
    })]
  }

  manifests = { cilium = file("${path.module}/${var.cilium_manifest}") }

  # No node is disturbed while another lacks its network.
  health_checks = {
    cilium = {
      api_version = "apps/v1"
      kind        = "DaemonSet"
      namespace   = "kube-system"
      name        = "cilium"
      expression  = "object.status.numberReady == object.status.desiredNumberScheduled"
    }
  }
}

resource "slipway_node_pool" "general" {
  cluster = slipway_cluster.lab.handle
  name    = "general"
  size    = 2
}

output "kubeconfig" {
  value     = slipway_cluster.lab.kubeconfig
  sensitive = true
}
