variable "network_id" {
  description = "A network whose router leads to the floating IPs' pool."
  type        = string
}

variable "subnet_id" {
  description = "Its IPv4 subnet."
  type        = string
}

variable "image_name" {
  description = "An image with cloud-init, systemd and curl, such as Debian's or Ubuntu's."
  type        = string
}

variable "flavor_name" {
  description = "The flavor of every node."
  type        = string
  default     = "m1.small"
}

variable "floating_ip_pool" {
  description = "The external network."
  type        = string
  default     = "public"
}

variable "admin_cidr" {
  description = "Who may reach SSH, the API and the node ports, such as 192.0.2.0/24."
  type        = string
}

variable "data_volume_size" {
  description = "The GiB that each node has for k3s's data."
  type        = number
  default     = 20
}
