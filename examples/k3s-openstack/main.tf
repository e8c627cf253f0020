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
  api     = "https://${openstack_networking_floatingip_v2.api.address}:6443"
  token   = "${random_password.token["id"].result}.${random_password.token["secret"].result}"
}

resource "random_password" "token" {
  for_each = { id = 6, secret = 16 }
  length   = each.value
  upper    = false
  special  = false
}

# The token is in server1's user data, so it lasts for one day from the first plan.
resource "terraform_data" "token_expiry" {
  input = timeadd(plantimestamp(), "24h")
  lifecycle { ignore_changes = [input] }
}

resource "k3s_cluster" "this" {
  name     = "k3s"
  endpoint = "https://${local.address["server1"]}:6443"
  servers  = [for name, role in local.nodes : local.address[name] if role == "server"]
  config   = yamlencode({ disable = ["traefik"], tls-san = [openstack_networking_floatingip_v2.api.address] })
}

data "k3s_cloud_init" "node" {
  for_each   = local.nodes
  cluster    = k3s_cluster.this.handle
  role       = each.value
  name       = each.key
  version    = "v1.34.3+k3s1"
  initialize = each.key == "server1" # only if no server answers for the cluster
  bootstrap_token = each.key != "server1" ? null : {
    token        = local.token
    cluster_role = "cluster-admin"
    expires_at   = terraform_data.token_expiry.input
  }
}

# A login for the tools that set the cluster up. It is read in every plan, until its last hour.
data "k8sbootstrap_auth" "setup" {
  count      = timecmp(timeadd(plantimestamp(), "1h"), terraform_data.token_expiry.input) < 0 ? 1 : 0
  server     = local.api
  token      = data.k3s_cloud_init.node["server1"].full_token # verifies the server
  timeout    = 600
  depends_on = [openstack_compute_instance_v2.node]
}

# The lasting login is in no user data, and renews itself.
resource "k3s_kubeconfig" "admin" {
  cluster    = k3s_cluster.this.handle
  endpoint   = local.api
  wait       = "10m"
  depends_on = [openstack_compute_instance_v2.node]
}

output "kubeconfig" {
  value     = k3s_kubeconfig.admin.kubeconfig_raw
  sensitive = true
}

output "setup_kubeconfig" {
  value     = one(data.k8sbootstrap_auth.setup[*].kubeconfig)
  sensitive = true
}

output "ssh_private_key" {
  value     = openstack_compute_keypair_v2.this.private_key
  sensitive = true
}
