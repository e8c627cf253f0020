# "one" becomes "two" in an update. Names start with PREFIX, since the project may be in use.
variable "external_network" { default = "public" }
variable "image" { default = "lab-image" }
variable "flavor" { default = "m1.small" }

data "openstack_networking_network_v2" "public" {
  name     = var.external_network
  external = true
}

data "openstack_networking_subnet_v2" "a" {
  subnet_id = openstack_networking_subnet_v2.a.id
}

data "openstack_compute_flavor_v2" "a" {
  name = var.flavor
}

data "openstack_images_image_v2" "a" {
  name        = var.image
  most_recent = true
}

resource "openstack_images_image_v2" "a" {
  name             = "PREFIX-one"
  container_format = "bare"
  disk_format      = "raw"
  local_file_path  = "disk.raw"
  tags             = ["one"]
  properties       = { one = "1", "a/b~c" = "one" }
}

resource "openstack_networking_network_v2" "a" {
  name        = "PREFIX-one"
  description = "one"
  tags        = ["one"]
}

resource "openstack_networking_subnet_v2" "a" {
  name            = "PREFIX-one"
  network_id      = openstack_networking_network_v2.a.id
  cidr            = "10.213.0.0/24"
  dns_nameservers = ["10.213.0.53"]
  allocation_pool {
    start = "10.213.0.10"
    end   = "10.213.0.99"
  }
}

resource "openstack_networking_router_v2" "a" {
  name                = "PREFIX-one"
  external_network_id = data.openstack_networking_network_v2.public.id
}

resource "openstack_networking_router_interface_v2" "a" {
  router_id = openstack_networking_router_v2.a.id
  subnet_id = openstack_networking_subnet_v2.a.id
}

resource "openstack_networking_secgroup_v2" "a" {
  name        = "PREFIX-one"
  description = "one"
}

resource "openstack_networking_secgroup_rule_v2" "a" {
  security_group_id = openstack_networking_secgroup_v2.a.id
  description       = "one"
  direction         = "ingress"
  ethertype         = "IPv4"
  protocol          = "6"
  port_range_min    = 1
  port_range_max    = 65535
  remote_ip_prefix  = "10.213.0.0/24"
}

resource "openstack_networking_port_v2" "a" {
  name               = "PREFIX-one"
  network_id         = openstack_networking_network_v2.a.id
  admin_state_up     = true
  security_group_ids = [openstack_networking_secgroup_v2.a.id]
  fixed_ip { subnet_id = openstack_networking_router_interface_v2.a.subnet_id }
  allowed_address_pairs { ip_address = "10.213.0.200" }
}

resource "openstack_networking_port_v2" "b" {
  network_id         = openstack_networking_network_v2.a.id
  no_security_groups = true
  fixed_ip {
    subnet_id  = openstack_networking_router_interface_v2.a.subnet_id
    ip_address = "10.213.0.201"
  }
}

resource "openstack_networking_floatingip_v2" "a" {
  pool        = var.external_network
  description = "one"
}

resource "openstack_networking_floatingip_v2" "b" {
  pool = var.external_network
}

resource "openstack_networking_floatingip_associate_v2" "b" {
  floating_ip = openstack_networking_floatingip_v2.b.address
  port_id     = openstack_networking_port_v2.b.id
}

resource "openstack_compute_keypair_v2" "a" {
  name = "PREFIX"
}

resource "openstack_compute_servergroup_v2" "a" {
  name     = "PREFIX"
  policies = ["anti-affinity"]
}

resource "openstack_blockstorage_volume_v3" "a" {
  name                 = "PREFIX-one"
  size                 = 1
  enable_online_resize = true
  metadata             = { one = "1" }
}

resource "openstack_compute_instance_v2" "a" {
  name      = "PREFIX-one"
  image_id  = data.openstack_images_image_v2.a.id
  flavor_id = data.openstack_compute_flavor_v2.a.id
  key_pair  = openstack_compute_keypair_v2.a.name
  user_data = "#cloud-config\n"
  metadata  = { one = "1" }
  tags      = ["one"]
  network { port = openstack_networking_port_v2.a.id }
  scheduler_hints { group = openstack_compute_servergroup_v2.a.id }
}

resource "openstack_compute_volume_attach_v2" "a" {
  instance_id = openstack_compute_instance_v2.a.id
  volume_id   = openstack_blockstorage_volume_v3.a.id
}

resource "openstack_compute_floatingip_associate_v2" "a" {
  floating_ip = openstack_networking_floatingip_v2.a.address
  instance_id = openstack_compute_instance_v2.a.id
}
