# Three control planes and a worker. Source your openrc file, or set OS_CLOUD.
terraform {
  required_providers {
    openstack = { source = "slipway/openstack" }
    talos     = { source = "slipway/talos" }
  }
}

locals {
  nodes = { cp1 = "controlplane", cp2 = "controlplane", cp3 = "controlplane", worker1 = "worker" }
  # `api` is the address that the control planes share.
  address = { for name, port in openstack_networking_port_v2.this : name => port.fixed_ip[0].ip_address }
  public  = { for name, ip in openstack_networking_floatingip_v2.this : name => ip.address }

  control_planes = [for name, role in local.nodes : name if role == "controlplane"]
}

resource "talos_image_factory_schematic" "this" {}

# A data source that names the resource itself would be read only in the apply, and hide an upgrade from the plan.
locals { schematic_id = talos_image_factory_schematic.this.id }

data "talos_image_factory_urls" "this" {
  schematic_id  = local.schematic_id
  talos_version = var.talos_release
  platform      = "openstack"
}

resource "talos_machine_secrets" "this" {}

resource "talos_machine_config" "node" {
  for_each            = local.nodes
  cluster_name        = "talos"
  cluster_endpoint    = "https://${local.public["api"]}:6443"
  machine_secrets     = talos_machine_secrets.this.machine_secrets
  control_plane_nodes = [for name in local.control_planes : local.address[name]]
  machine_type        = each.value
  node                = local.address[each.key]
  endpoint            = local.public[each.key]
  additional_sans     = [local.public[each.key]]
  hostname            = each.key
  machine_id          = openstack_compute_instance_v2.node[each.key].id
  install_disk        = "/dev/vda"
  install_image       = data.talos_image_factory_urls.this.urls.installer
  kubernetes_version  = "v1.34.3"

  control_plane_endpoints = { for name in local.control_planes : local.address[name] => local.public[name] }

  config_patches = each.value == "worker" ? [] : [
    yamlencode({ apiVersion = "v1alpha1", kind = "Layer2VIPConfig", name = local.address["api"], link = "eth0" }),
  ]
}

resource "talos_cluster_kubeconfig" "admin" {
  client_configuration = talos_machine_secrets.this.client_configuration
  node                 = talos_machine_config.node["cp1"].node
  endpoint             = local.public["cp1"]
}

output "kubeconfig" {
  value     = talos_cluster_kubeconfig.admin.kubeconfig_raw
  sensitive = true
}
