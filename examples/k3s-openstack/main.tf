# Three servers and an agent that install themselves at their first boot, so nothing needs SSH.
# Source your openrc file, or set OS_CLOUD.
terraform {
  required_providers {
    openstack    = { source = "slipway/openstack" }
    k3s          = { source = "slipway/k3s" }
    k8sbootstrap = { source = "slipway/k8sbootstrap" }
    random       = { source = "hashicorp/random" }
  }
}

locals {
  nodes   = { server1 = "server", server2 = "server", server3 = "server", agent1 = "agent" }
  address = { for name, port in openstack_networking_port_v2.node : name => port.all_fixed_ips[0] }
  token   = "${random_password.token["id"].result}.${random_password.token["secret"].result}"
}

resource "random_password" "token" {
  for_each = { id = 6, secret = 16 }
  length   = each.value
  upper    = false
  special  = false
}

resource "k3s_cluster" "this" {
  name     = "k3s"
  endpoint = "https://${local.address["server1"]}:6443"
  servers  = [for name, role in local.nodes : local.address[name] if role == "server"]
  config   = yamlencode({ disable = ["traefik"], tls-san = [openstack_networking_floatingip_v2.api.address] })
}

data "k3s_cloud_init" "node" {
  for_each        = local.nodes
  cluster         = k3s_cluster.this.handle
  role            = each.value
  name            = each.key
  version         = "v1.34.3+k3s1"
  initialize      = each.key == "server1" # only if no server answers for the cluster
  bootstrap_token = each.key == "server1" ? { token = local.token, cluster_role = "cluster-admin" } : null
}

data "k8sbootstrap_auth" "admin" {
  server     = "https://${openstack_networking_floatingip_v2.api.address}:6443"
  token      = local.token
  ca_hash    = k3s_cluster.this.ca_hash
  timeout    = 600
  depends_on = [openstack_compute_instance_v2.node]
}

output "kubeconfig" {
  value     = data.k8sbootstrap_auth.admin.kubeconfig
  sensitive = true
}

output "ssh_private_key" {
  value     = openstack_compute_keypair_v2.this.private_key
  sensitive = true
}
