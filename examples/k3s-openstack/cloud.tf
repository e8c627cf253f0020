data "openstack_images_image_v2" "this" {
  name        = var.image_name
  most_recent = true
}

data "openstack_compute_flavor_v2" "this" {
  name = var.flavor_name
}

resource "openstack_compute_keypair_v2" "this" {
  name = "k3s"
}

resource "openstack_networking_secgroup_v2" "this" {
  name = "k3s"

  rule { remote_group_id = "self" }
  dynamic "rule" {
    for_each = [["tcp", 22, 22], ["tcp", 6443, 6443], ["tcp", 30000, 32767], ["udp", 30000, 32767]]
    content {
      protocol         = rule.value[0]
      port_range_min   = rule.value[1]
      port_range_max   = rule.value[2]
      remote_ip_prefix = var.admin_cidr
    }
  }
}

# A port and a volume outlive their server, so its successor has the same address and data.
resource "openstack_networking_port_v2" "node" {
  for_each           = local.nodes
  name               = "k3s-${each.key}"
  network_id         = var.network_id
  security_group_ids = [openstack_networking_secgroup_v2.this.id]
  fixed_ip { subnet_id = var.subnet_id }
}

resource "openstack_blockstorage_volume_v3" "data" {
  for_each             = local.nodes
  name                 = "k3s-${each.key}"
  size                 = var.data_volume_size
  enable_online_resize = true
}

resource "openstack_networking_floatingip_v2" "api" {
  pool    = var.floating_ip_pool
  port_id = openstack_networking_port_v2.node["server1"].id
}

resource "openstack_compute_instance_v2" "node" {
  for_each  = local.nodes
  name      = "k3s-${each.key}"
  image_id  = data.openstack_images_image_v2.this.id
  flavor_id = data.openstack_compute_flavor_v2.this.id
  key_pair  = openstack_compute_keypair_v2.this.name

  user_data_replace_on_change = false
  user_data = "#cloud-config\n${yamlencode({
    write_files = [
      { path = "/run/mount-volume.sh", content = file("${path.module}/mount-volume.sh") },
      { path = "/run/k3s-install.sh", permissions = "0700", content = data.k3s_cloud_init.node[each.key].script },
    ]
    runcmd = [
      "trap 'rm -f /run/k3s-install.sh' EXIT",
      "sh /run/mount-volume.sh ${openstack_blockstorage_volume_v3.data[each.key].id} && sh /run/k3s-install.sh",
    ]
  })}"

  network { port = openstack_networking_port_v2.node[each.key].id }
  block_device {
    source_type           = "image"
    destination_type      = "local"
    uuid                  = data.openstack_images_image_v2.this.id
    delete_on_termination = true
  }
  block_device {
    source_type      = "volume"
    destination_type = "volume"
    uuid             = openstack_blockstorage_volume_v3.data[each.key].id
    boot_index       = -1
  }

  # A newer image is for servers that you replace, one at a time.
  lifecycle { ignore_changes = [image_id, block_device[0].uuid] }
}
