# What the user's files in this test expect to find beside them.

terraform {
  required_providers {
    proxmox = { source = "slipway/proxmox" }
  }
}

variable "cluster_name" { default = "lab" }
variable "proxmox_node" { default = "pve01" }
variable "proxmox_resource_pool" { default = "" }
variable "node_template" { default = "debian-template" }
variable "lan_subnet" { default = "NET.0/24" }
variable "control_plane_subnet" { default = "NET.8/29" }
variable "network_gateway" { default = "NET.1" }
variable "nameserver" { default = "" }
variable "authorized_keys_file" { default = "authorized_keys" }
variable "master_nodes_count" { default = 1 }
variable "master_node_settings" { default = {} }
variable "support_node_settings" { default = {} }
variable "api_hostnames" { default = [] }
variable "k3s_disable_components" { default = ["traefik"] }
variable "http_proxy" { default = "" }

locals {
  listed_worker_nodes = []
}

output "kubeconfig" {
  value     = replace(base64decode(replace(data.external.kubeconfig.result.kubeconfig, " ", "")), "127.0.0.1", local.support_node_ip)
  sensitive = true
}
