variable "name" {
  description = "Names the cluster, and starts the name of each VM."
  type        = string
  default     = "demo"
}

variable "subnet" {
  description = "The nodes' network, such as 192.0.2.0/24. Its first address is the gateway."
  type        = string
}

variable "vip" {
  description = "The host number, in the subnet, of the address that the control planes share."
  type        = number
  default     = 10
}

variable "nodes" {
  description = "Each node's role, its Proxmox host, and its host number in the subnet."
  type        = map(object({ role = string, host = string, number = number }))
  default = {
    cp1     = { role = "controlplane", host = "pve01", number = 11 }
    cp2     = { role = "controlplane", host = "pve02", number = 12 }
    cp3     = { role = "controlplane", host = "pve03", number = 13 }
    worker1 = { role = "worker", host = "pve01", number = 21 }
    worker2 = { role = "worker", host = "pve02", number = 22 }
  }
}

variable "talos_release" {
  description = "A change upgrades the nodes in place, one at a time."
  type        = string
  default     = "v1.12.6"
}

variable "kubernetes_version" {
  description = "A change upgrades Kubernetes in place, control planes first."
  type        = string
  default     = "v1.33.4"
}

variable "datastore" {
  description = "The Proxmox storage for the VMs' disks."
  type        = string
  default     = "local-lvm"
}

variable "bridge" {
  description = "The Proxmox bridge that leads to the subnet."
  type        = string
  default     = "vmbr0"
}
