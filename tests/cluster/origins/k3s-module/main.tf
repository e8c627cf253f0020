# A user of the module that release d4fff95 had.
terraform {
  required_providers { k3s = { source = "slipway/k3s" } }
}

provider "k3s" {
  ssh = { private_key = file(pathexpand(var.ssh_key_file)) }
}

module "cluster" {
  source          = "./slipway/modules/k3s-proxmox"
  name            = "lab"
  k3s_version     = "v1.34.3+k3s1"
  template_id     = 9000
  proxmox_nodes   = ["pve01", "pve02", "pve03"]
  gateway         = cidrhost(var.subnet, 1)
  servers         = { for n in [1, 2, 3] : "server${n}" => "${cidrhost(var.subnet, 10 + n)}/24" }
  agents          = { for n in [1, 2] : "agent${n}" => "${cidrhost(var.subnet, 20 + n)}/24" }
  ssh_public_keys = [trimspace(file(pathexpand("${var.ssh_key_file}.pub")))]
}

output "kubeconfig" {
  value     = module.cluster.kubeconfig
  sensitive = true
}
