# Only the VMs. The test installs k3s on them, with none of the providers' code.
terraform {
  required_providers { proxmox = { source = "slipway/proxmox" } }
}

variable "subnet" {}

resource "proxmox_virtual_environment_vm" "node" {
  for_each  = { master = 11, node = 21 }
  name      = each.key
  node_name = "pve01"

  clone { vm_id = 9000 }
  cpu { cores = 2 }
  memory { dedicated = 2048 }
  disk {
    interface = "scsi0"
    size      = 10
  }
  initialization {
    user_account {
      username = "k3s"
      keys     = [trimspace(file(pathexpand("~/.ssh/id_ed25519.pub")))]
    }
    ip_config {
      ipv4 {
        address = "${cidrhost(var.subnet, each.value)}/24"
        gateway = cidrhost(var.subnet, 1)
      }
    }
  }
}
