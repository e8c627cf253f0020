# Every type that both providers have. The edit adds, changes and removes, and replaces nothing.
variable "edited" {
  type    = bool
  default = false
}

locals {
  word = var.edited ? "after" : "before"
  keys = merge({ kept = local.word }, var.edited ? { added = "1" } : { removed = "1" })
  rules = merge({
    anywhere   = { version = 4, protocol = "tcp", ports = [443, 443], range = "0.0.0.0/0" }
    anywhere6  = { version = 6, protocol = "58", ports = [null, null], range = "::/0" }
    by_number  = { version = 4, protocol = "17", ports = [53, 54], range = "192.0.2.7/24" }
    in_capital = { version = 6, protocol = "tcp", ports = [22, 22], range = "2001:DB8::/32" }
    }, {
    (local.word) = { version = 4, protocol = var.edited ? "vrrp" : "gre", ports = [null, null], range = null }
  })
}

data "openstack_networking_network_v2" "public" { name = "public" }
data "openstack_networking_subnet_v2" "lab" { name = "lab" }
data "openstack_images_image_v2" "lab" { name = "lab-image" }

data "openstack_compute_flavor_v2" "small" {
  name = "m1.small"
  disk = 0
}

resource "openstack_images_image_v2" "own" {
  name             = local.word
  container_format = "bare"
  disk_format      = "raw"
  local_file_path  = "disk.raw"
  tags             = [local.word]
  properties       = local.keys
}

resource "openstack_networking_network_v2" "dual" {
  name             = "dual"
  description      = var.edited ? null : "to be removed"
  transparent_vlan = false
  tags             = [local.word, "kept"]
  value_specs      = { port_security_enabled = "true" }
}

resource "openstack_networking_network_v2" "spare" {}

resource "openstack_networking_subnet_v2" "four" {
  network_id      = openstack_networking_network_v2.dual.id
  cidr            = "10.44.0.0/24"
  dns_nameservers = var.edited ? [] : ["10.44.0.53", "10.44.0.52"]
  allocation_pool {
    start = "10.44.0.100"
    end   = var.edited ? "10.44.0.250" : "10.44.0.199"
  }
}

resource "openstack_networking_subnet_v2" "six" {
  network_id = openstack_networking_network_v2.dual.id
  cidr       = "fd00:44::/64"
  ip_version = 6
  no_gateway = true
}

resource "openstack_networking_router_v2" "out" {
  name                = local.word
  external_network_id = data.openstack_networking_network_v2.public.id
  vendor_options { set_router_gateway_after_create = true }
}

resource "openstack_networking_router_interface_v2" "four" {
  router_id = openstack_networking_router_v2.out.id
  subnet_id = openstack_networking_subnet_v2.four.id
}

resource "openstack_networking_secgroup_v2" "open" {
  name        = "open"
  description = local.word
}

resource "openstack_networking_secgroup_v2" "shut" {
  name                 = "shut"
  delete_default_rules = true
}

resource "openstack_networking_secgroup_rule_v2" "open" {
  for_each          = local.rules
  security_group_id = openstack_networking_secgroup_v2.open.id
  direction         = "ingress"
  ethertype         = "IPv${each.value.version}"
  protocol          = each.value.protocol
  port_range_min    = each.value.ports[0]
  port_range_max    = each.value.ports[1]
  remote_ip_prefix  = each.value.range
}

resource "openstack_networking_port_v2" "front" {
  network_id         = openstack_networking_subnet_v2.four.network_id
  security_group_ids = [var.edited ? openstack_networking_secgroup_v2.shut.id : openstack_networking_secgroup_v2.open.id]
  fixed_ip { ip_address = "10.44.0.12" }
  fixed_ip { ip_address = "10.44.0.11" }
  allowed_address_pairs { ip_address = var.edited ? "10.44.0.8/30" : "10.44.0.9" }
  dynamic "extra_dhcp_option" {
    for_each = local.keys
    content {
      name  = extra_dhcp_option.key
      value = extra_dhcp_option.value
    }
  }
}

# It has the project's default group, and the edit takes its block away.
resource "openstack_networking_port_v2" "plain" {
  network_id = data.openstack_networking_subnet_v2.lab.network_id
  dynamic "fixed_ip" {
    for_each = var.edited ? [] : [data.openstack_networking_subnet_v2.lab.id]
    content { subnet_id = fixed_ip.value }
  }
}

resource "openstack_networking_port_v2" "back" {
  network_id = data.openstack_networking_subnet_v2.lab.network_id
  fixed_ip { ip_address = "10.77.0.10" }
}

resource "openstack_networking_port_v2" "bare" {
  for_each           = toset([local.word])
  network_id         = data.openstack_networking_subnet_v2.lab.network_id
  no_security_groups = true
  no_fixed_ip        = true
}

resource "openstack_networking_floatingip_v2" "plain" {
  pool        = "public"
  port_id     = openstack_networking_port_v2.plain.id
  description = local.word
  subnet_ids  = concat([data.openstack_networking_network_v2.public.id], data.openstack_networking_network_v2.public.subnets)
}

resource "openstack_networking_floatingip_v2" "front" { pool = "public" }

resource "openstack_networking_floatingip_associate_v2" "front" {
  floating_ip = openstack_networking_floatingip_v2.front.address
  port_id     = openstack_networking_port_v2.front.id
  fixed_ip    = var.edited ? "10.44.0.11" : "10.44.0.12"
  depends_on  = [openstack_networking_router_interface_v2.four]
}

resource "openstack_compute_keypair_v2" "me" {
  name       = "me"
  public_key = <<-KEY
    ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcH me
  KEY
}

resource "openstack_compute_servergroup_v2" "apart" {
  name     = "apart"
  policies = ["anti-affinity"]
  rules { max_server_per_host = 2 }
}

resource "openstack_blockstorage_volume_v3" "boot" {
  size     = 1
  image_id = data.openstack_images_image_v2.lab.id
}

resource "openstack_blockstorage_volume_v3" "data" {
  size                 = var.edited ? 2 : 1
  enable_online_resize = true
  metadata             = local.keys
}

resource "openstack_compute_instance_v2" "on_port" {
  name       = local.word
  image_name = "lab-image"
  flavor_id  = data.openstack_compute_flavor_v2.small.id
  key_pair   = openstack_compute_keypair_v2.me.id
  user_data  = "#cloud-config\n# ${openstack_networking_port_v2.front.all_fixed_ips[0]}\n"
  metadata   = local.keys
  tags       = [local.word]
  network { port = openstack_networking_port_v2.front.id }
  scheduler_hints { group = openstack_compute_servergroup_v2.apart.id }
  personality {
    file    = "/etc/issue"
    content = "hello"
  }
}

resource "openstack_compute_instance_v2" "on_volume" {
  name            = "on-volume"
  flavor_name     = "m1.small"
  config_drive    = true
  security_groups = var.edited ? [] : [openstack_networking_secgroup_v2.open.name, "default"]
  network { uuid = openstack_networking_subnet_v2.six.network_id }
  block_device {
    source_type      = "volume"
    destination_type = "volume"
    uuid             = openstack_blockstorage_volume_v3.boot.id
  }
  depends_on = [openstack_networking_subnet_v2.four]
}

resource "openstack_compute_instance_v2" "on_copy" {
  name        = "on-copy"
  flavor_name = "m1.small"
  user_data   = ""
  # The port is older than the interface before it, so an import finds them in the other order.
  network { uuid = openstack_networking_subnet_v2.four.network_id }
  network { port = openstack_networking_port_v2.back.id }
  block_device {
    source_type           = "image"
    destination_type      = "volume"
    uuid                  = openstack_images_image_v2.own.id
    volume_size           = 1
    delete_on_termination = true
  }
  depends_on = [openstack_networking_subnet_v2.six]
}

resource "openstack_compute_volume_attach_v2" "data" {
  instance_id = openstack_compute_instance_v2.on_volume.id
  volume_id   = openstack_blockstorage_volume_v3.data.id
}

# Stands for whatever reads these, and would be replaced if one were spelled in another way.
resource "terraform_data" "reader" {
  triggers_replace = jsonencode([
    openstack_networking_port_v2.front.all_fixed_ips,
    openstack_compute_instance_v2.on_port.access_ip_v4,
    openstack_compute_instance_v2.on_volume.access_ip_v6,
    openstack_compute_instance_v2.on_copy.access_ip_v4,
    openstack_compute_instance_v2.on_copy.created,
    openstack_networking_floatingip_v2.plain.address,
    data.openstack_images_image_v2.lab,
    data.openstack_compute_flavor_v2.small,
  ])
}
