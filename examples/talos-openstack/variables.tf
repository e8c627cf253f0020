variable "subnet" {
  description = "The range of the network that this makes, such as 10.5.0.0/24."
  type        = string
}

variable "admin_cidr" {
  description = "Who may reach both APIs. Until a node has its config, they can give it any."
  type        = string
}

variable "external_network" {
  description = "The network for the router and the floating IPs."
  type        = string
  default     = "public"
}

variable "flavor_name" {
  description = "The flavor of every node."
  type        = string
  default     = "m1.small"
}

variable "talos_release" {
  description = "A change upgrades the nodes in place, one at a time."
  type        = string
  default     = "v1.12.6"
}
