variable "name" {
  description = "Names the cluster and its ISOs, and starts the name of each VM."
  type        = string
}

variable "talos_release" {
  description = "v1.12.0 or later. A change upgrades Talos in place."
  type        = string
}

variable "kubernetes_version" {
  description = "Such as v1.34.3. A change upgrades Kubernetes in place."
  type        = string
}

variable "control_planes" {
  description = "One, three or five names, each with an address like 192.0.2.11/24."
  type        = map(string)

  validation {
    condition     = length(var.control_planes) > 0 && alltrue([for it in var.control_planes : can(cidrnetmask(it))])
    error_message = "Give at least one control plane, each with an address like \"192.0.2.11/24\"."
  }
}

variable "workers" {
  description = "Each worker's name and address."
  type        = map(string)
  default     = {}

  validation {
    condition     = alltrue([for it in var.workers : can(cidrnetmask(it))])
    error_message = "Give each worker an address like \"192.0.2.21/24\"."
  }
}

variable "vip" {
  description = "A free address in the nodes' subnet, which the control planes share for the Kubernetes API."
  type        = string
}

variable "gateway" {
  description = "The router of the nodes' subnet."
  type        = string
}

variable "proxmox_nodes" {
  description = "Where the VMs run: each on the node that the last number of its address picks. Settle this list first, since another placement makes a VM anew."
  type        = list(string)
}

variable "extensions" {
  description = "Official extensions beside the guest agent, such as siderolabs/iscsi-tools."
  type        = set(string)
  default     = []
}

variable "patches" {
  description = "Machine config patches, as YAML."
  type        = object({ all = optional(list(string), []), control_planes = optional(list(string), []), workers = optional(list(string), []) })
  default     = {}
}

variable "control_plane_size" {
  description = "Cores, memory in MiB and disk in GiB."
  type        = object({ cores = optional(number, 2), memory = optional(number, 4096), disk = optional(number, 40) })
  default     = {}
}

variable "worker_size" {
  description = "Cores, memory in MiB and disk in GiB."
  type        = object({ cores = optional(number, 4), memory = optional(number, 8192), disk = optional(number, 100) })
  default     = {}
}

variable "datastore_id" {
  description = "The storage for the disks."
  type        = string
  default     = "local-lvm"
}

variable "iso_datastore_id" {
  description = "The storage for Talos's ISO."
  type        = string
  default     = "local"
}

variable "bridge" {
  description = "The bridge that leads to the nodes' subnet."
  type        = string
  default     = "vmbr0"
}

variable "vlan_id" {
  description = "The VLAN on that bridge."
  type        = number
  default     = null
}

variable "restore_snapshot" {
  description = "An etcd snapshot to start from, if no control plane holds data."
  type        = string
  default     = null
}

variable "allow_cluster_rebuild" {
  description = "Allows a plan that replaces every control plane, and so loses all that Kubernetes stores."
  type        = bool
  default     = false
}
