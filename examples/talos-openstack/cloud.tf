# The image that new servers boot. Running nodes are upgraded in place, so it stays as it was made.
resource "openstack_images_image_v2" "talos" {
  name             = "talos"
  container_format = "bare"
  disk_format      = "raw"
  image_source_url = data.talos_image_factory_urls.this.urls.disk_image
  decompress       = true

  lifecycle { ignore_changes = [image_source_url] }
}

data "openstack_networking_network_v2" "external" {
  name = var.external_network
}

resource "openstack_networking_network_v2" "this" {
  name = "talos"
}

resource "openstack_networking_subnet_v2" "this" {
  network_id = openstack_networking_network_v2.this.id
  cidr       = var.subnet
}

resource "openstack_networking_router_v2" "this" {
  name                = "talos"
  external_network_id = data.openstack_networking_network_v2.external.id
}

resource "openstack_networking_router_interface_v2" "this" {
  router_id = openstack_networking_router_v2.this.id
  subnet_id = openstack_networking_subnet_v2.this.id
}

resource "openstack_networking_secgroup_v2" "this" {
  name = "talos"

  rule { remote_group_id = "self" }
  dynamic "rule" {
    for_each = [6443, 50000]
    content {
      protocol         = "tcp"
      port_range_min   = rule.value
      port_range_max   = rule.value
      remote_ip_prefix = var.admin_cidr
    }
  }
  # The nodes reach the API through its floating IP, and so arrive from their own.
  dynamic "rule" {
    for_each = local.nodes
    content {
      protocol         = "tcp"
      port_range_min   = 6443
      port_range_max   = 6443
      remote_ip_prefix = local.public[rule.key]
    }
  }
}

locals {
  numbers = { api = 10, cp1 = 11, cp2 = 12, cp3 = 13, worker1 = 21 }
}

resource "openstack_networking_port_v2" "this" {
  for_each           = local.numbers
  name               = "talos-${each.key}"
  network_id         = openstack_networking_network_v2.this.id
  security_group_ids = [openstack_networking_secgroup_v2.this.id]

  fixed_ip {
    subnet_id  = openstack_networking_router_interface_v2.this.subnet_id
    ip_address = cidrhost(var.subnet, each.value)
  }
  dynamic "allowed_address_pairs" {
    for_each = lookup(local.nodes, each.key, "") == "controlplane" ? [local.numbers.api] : []
    content { ip_address = cidrhost(var.subnet, allowed_address_pairs.value) }
  }
}

resource "openstack_networking_floatingip_v2" "this" {
  for_each = local.numbers
  pool     = var.external_network
}

resource "openstack_networking_floatingip_associate_v2" "this" {
  for_each    = local.numbers
  floating_ip = openstack_networking_floatingip_v2.this[each.key].address
  port_id     = openstack_networking_port_v2.this[each.key].id
}

resource "openstack_compute_servergroup_v2" "control_planes" {
  name     = "talos"
  policies = ["soft-anti-affinity"]
}

resource "openstack_compute_instance_v2" "node" {
  for_each    = local.nodes
  name        = "talos-${each.key}"
  image_id    = openstack_images_image_v2.talos.id
  flavor_name = var.flavor_name

  network { port = openstack_networking_port_v2.this[each.key].id }
  scheduler_hints { group = each.value == "controlplane" ? openstack_compute_servergroup_v2.control_planes.id : null }
  # So that a node can still be reached while it leaves the cluster.
  depends_on = [openstack_networking_floatingip_associate_v2.this]
}
