variable "name" {
  description = "Names the cluster, and starts the name of each VM."
  type        = string
}

variable "servers" {
  description = "Each server's name, and its IPv4 address with the prefix length. Use one or three."
  type        = map(string)

  validation {
    condition     = length(var.servers) > 0 && alltrue([for it in var.servers : can(cidrnetmask(it))])
    error_message = "Give at least one server, each with an address like \"192.0.2.11/24\"."
  }
}

variable "agents" {
  description = "The same for each agent."
  type        = map(string)
  default     = {}

  validation {
    condition     = alltrue([for it in var.agents : can(cidrnetmask(it))])
    error_message = "Give each agent an address like \"192.0.2.21/24\"."
  }
}

variable "gateway" {
  description = "The nodes' default gateway."
  type        = string
}

variable "endpoint" {
  description = "The URL of a load balancer or a virtual address in front of the servers. By default, the first server's."
  type        = string
  default     = null
}

variable "k3s_version" {
  description = "Such as v1.34.3+k3s1. A change upgrades the cluster in place."
  type        = string
}

variable "config" {
  description = "Settings for every server, with the keys of k3s's config.yaml."
  type        = any
  default     = {}
}

variable "template_id" {
  description = "A template with cloud-init and a network card."
  type        = number
}

variable "proxmox_nodes" {
  description = "The Proxmox nodes to spread the VMs over, by the last number of their addresses."
  type        = list(string)
}

variable "user" {
  description = "The account that cloud-init makes. The k3s provider logs in to it with the key in its `ssh`, or with the SSH agent."
  type        = string
  default     = "k3s"
}

variable "ssh_public_keys" {
  description = "The keys that may log in to that account."
  type        = list(string)
}

variable "server_size" {
  description = "A server's cores, its memory in MiB and its disk in GiB."
  type        = object({ cores = optional(number, 2), memory = optional(number, 4096), disk = optional(number, 20) })
  default     = {}
}

variable "agent_size" {
  description = "The same for an agent."
  type        = object({ cores = optional(number, 4), memory = optional(number, 8192), disk = optional(number, 40) })
  default     = {}
}

variable "disk" {
  description = "The slot of the template's disk, and the storage for each VM's copy."
  type        = object({ interface = optional(string, "scsi0"), datastore_id = optional(string, "local-lvm") })
  default     = {}
}

variable "allow_cluster_rebuild" {
  description = "Allows a plan that replaces every server, and so loses all that Kubernetes stores."
  type        = bool
  default     = false
}
