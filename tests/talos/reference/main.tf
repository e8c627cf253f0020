# What the user's files in this test expect to find beside them.

terraform {
  required_providers {
    proxmox = { source = "slipway/proxmox" }
    talos   = { source = "slipway/talos" }
  }
}

variable "talos" { default = { version = "1.12.6" } }
variable "network" { default = { cidr = "NET.0/24", control_plane_vip = 10, control_first_ip = 11 } }
variable "kubernetes" {
  default = {
    cluster_name          = "lab"
    version               = "1.34.3"
    cloudflare_token      = "none"
    known_hosts           = "none"
    private_key_file_path = "deploy-key"
    public_key_file_path  = "deploy-key"
  }
}

locals {
  proxmox_node               = "pve01"
  pod_cidr                   = "10.40.0.0/16"
  service_cidr               = "10.41.0.0/16"
  new_subnet_bits            = 8
  available_hosts_per_subnet = 254
  machines = {
    lab-control-0 = "NET.11"
    lab-control-1 = "NET.12"
    lab-control-2 = "NET.13"
    lab-worker-0  = "NET.21"
  }
  charts = {
    for name in ["cilium", "proxmox-ccm", "csr-approver", "external-dns", "proxmox-ccm-csi-plugin"] :
    name => {
      manifest = yamlencode({ apiVersion = "v1", kind = "ConfigMap", metadata = { name = name, namespace = "kube-system" } })
    }
  }
}

resource "proxmox_virtual_environment_vm" "machines" {
  for_each   = local.machines
  name       = each.key
  node_name  = local.proxmox_node
  boot_order = ["scsi0", "ide3"]
  cdrom { file_id = "local:iso/talos-v1.12.6-nocloud-amd64-secureboot.iso" }
  disk {
    interface = "scsi0"
    size      = 20
  }
  network_device { bridge = "vmbr0" }
  initialization {
    ip_config {
      ipv4 { address = "${each.value}/24" }
    }
  }
}
