# A user of the module that release d4fff95 had.
variable "subnet" { description = "A /24 whose first address is the gateway, such as 192.0.2.0/24." }

module "cluster" {
  source             = "./slipway/modules/talos-proxmox"
  name               = "lab"
  talos_release      = "v1.12.6"
  kubernetes_version = "v1.34.3"
  proxmox_nodes      = ["pve01", "pve02", "pve03"]
  gateway            = cidrhost(var.subnet, 1)
  vip                = cidrhost(var.subnet, 10)
  control_planes     = { for n in [1, 2, 3] : "cp${n}" => "${cidrhost(var.subnet, 10 + n)}/24" }
  workers            = { for n in [1, 2] : "worker${n}" => "${cidrhost(var.subnet, 20 + n)}/24" }
}

output "kubeconfig" {
  value     = module.cluster.kubeconfig
  sensitive = true
}

output "talosconfig" {
  value     = module.cluster.talosconfig
  sensitive = true
}
