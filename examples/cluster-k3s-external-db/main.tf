# Two servers that keep the cluster's data in a MySQL or MariaDB of your own.
terraform {
  required_providers { slipway = { source = "slipway/slipway" } }
}

variable "database_password" {
  description = "That of the user k3s, who has all rights on the database k3s."
  type        = string
  sensitive   = true
}

variable "token" {
  description = "32 or more random characters. Keep it with the database's backups: only it opens them."
  type        = string
  sensitive   = true
}

resource "slipway_cluster" "lab" {
  name               = "lab"
  kubernetes_version = "v1.34.3"
  proxmox            = {}
  network            = { addresses = "192.0.2.11-192.0.2.99", gateway = "192.0.2.1/24", vip = "192.0.2.10" }
  control_plane      = { size = 2 }

  k3s = {
    template = "debian-template"
    token    = var.token
    # Go's MySQL driver takes the password as it is, with no escaping.
    datastore_endpoint = "mysql://k3s:${var.database_password}@tcp(192.0.2.5:3306)/k3s"
  }
}

resource "slipway_node_pool" "general" {
  cluster = slipway_cluster.lab.handle
  name    = "general"
  size    = 1
}

output "kubeconfig" {
  value     = slipway_cluster.lab.kubeconfig
  sensitive = true
}
