provider "openstack" {
  cloud = "lab" # an entry of clouds.yaml
}

resource "openstack_compute_instance_v2" "web" {
  name        = "web"
  image_id    = data.openstack_images_image_v2.debian.id
  flavor_name = "m1.small"
  key_pair    = openstack_compute_keypair_v2.admin.name
  network { port = openstack_networking_port_v2.web.id }
}

import {
  to = openstack_compute_instance_v2.web
  id = "6f1d2c34-0b7a-4e58-9c21-8a3f5d7e9b10"
}

resource "openstack_compute_keypair_v2" "admin" {
  name = "admin" # without public_key, Nova makes a pair
}

import {
  to = openstack_compute_keypair_v2.admin
  id = "admin"
}

resource "openstack_compute_servergroup_v2" "apart" {
  name     = "apart"
  policies = ["anti-affinity"]
}

import {
  to = openstack_compute_servergroup_v2.apart
  id = "6f1d2c34-0b7a-4e58-9c21-8a3f5d7e9b10"
}

resource "openstack_compute_volume_attach_v2" "data" {
  instance_id = openstack_compute_instance_v2.web.id
  volume_id   = openstack_blockstorage_volume_v3.data.id
}

import {
  to = openstack_compute_volume_attach_v2.data
  id = "INSTANCE_ID/VOLUME_ID"
}

resource "openstack_compute_floatingip_associate_v2" "web" {
  floating_ip = openstack_networking_floatingip_v2.web.address
  instance_id = openstack_compute_instance_v2.web.id
}

import {
  to = openstack_compute_floatingip_associate_v2.web
  id = "192.0.2.7/INSTANCE_ID/"
}

resource "openstack_blockstorage_volume_v3" "data" {
  name = "data"
  size = 20
}

import {
  to = openstack_blockstorage_volume_v3.data
  id = "6f1d2c34-0b7a-4e58-9c21-8a3f5d7e9b10"
}

resource "openstack_images_image_v2" "talos" {
  name             = "talos"
  container_format = "bare"
  disk_format      = "raw"
  image_source_url = "https://images.example.com/openstack-amd64.raw.xz"
  decompress       = true
}

import {
  to = openstack_images_image_v2.talos
  id = "6f1d2c34-0b7a-4e58-9c21-8a3f5d7e9b10"
}

resource "openstack_networking_floatingip_v2" "web" {
  pool = "public"
}

import {
  to = openstack_networking_floatingip_v2.web
  id = "6f1d2c34-0b7a-4e58-9c21-8a3f5d7e9b10"
}

resource "openstack_networking_floatingip_associate_v2" "web" {
  floating_ip = openstack_networking_floatingip_v2.web.address
  port_id     = openstack_networking_port_v2.web.id
}

import {
  to = openstack_networking_floatingip_associate_v2.web
  id = "6f1d2c34-0b7a-4e58-9c21-8a3f5d7e9b10"
}

resource "openstack_networking_network_v2" "lab" {
  name = "lab"
}

import {
  to = openstack_networking_network_v2.lab
  id = "6f1d2c34-0b7a-4e58-9c21-8a3f5d7e9b10"
}

resource "openstack_networking_subnet_v2" "lab" {
  network_id = openstack_networking_network_v2.lab.id
  cidr       = "10.5.0.0/24"
}

import {
  to = openstack_networking_subnet_v2.lab
  id = "6f1d2c34-0b7a-4e58-9c21-8a3f5d7e9b10"
}

resource "openstack_networking_port_v2" "web" {
  network_id         = openstack_networking_network_v2.lab.id
  security_group_ids = [openstack_networking_secgroup_v2.web.id]
  fixed_ip { subnet_id = openstack_networking_subnet_v2.lab.id }
}

import {
  to = openstack_networking_port_v2.web
  id = "6f1d2c34-0b7a-4e58-9c21-8a3f5d7e9b10"
}

resource "openstack_networking_router_v2" "lab" {
  name                = "lab"
  external_network_id = data.openstack_networking_network_v2.public.id
}

import {
  to = openstack_networking_router_v2.lab
  id = "6f1d2c34-0b7a-4e58-9c21-8a3f5d7e9b10"
}

resource "openstack_networking_router_interface_v2" "lab" {
  router_id = openstack_networking_router_v2.lab.id
  subnet_id = openstack_networking_subnet_v2.lab.id
}

import {
  to = openstack_networking_router_interface_v2.lab
  id = "PORT_ID"
}

resource "openstack_networking_secgroup_v2" "web" {
  name = "web"
  rule {
    protocol       = "tcp"
    port_range_min = 443
    port_range_max = 443
  }
}

import {
  to = openstack_networking_secgroup_v2.web
  id = "6f1d2c34-0b7a-4e58-9c21-8a3f5d7e9b10"
}

resource "openstack_networking_secgroup_rule_v2" "dns" {
  security_group_id = openstack_networking_secgroup_v2.web.id
  direction         = "egress"
  ethertype         = "IPv4"
  protocol          = "udp"
  port_range_min    = 53
  port_range_max    = 53
}

import {
  to = openstack_networking_secgroup_rule_v2.dns
  id = "6f1d2c34-0b7a-4e58-9c21-8a3f5d7e9b10"
}

data "openstack_compute_flavor_v2" "small" {
  name = "m1.small"
}

data "openstack_images_image_v2" "debian" {
  name        = "Debian 12"
  most_recent = true
}

data "openstack_networking_network_v2" "public" {
  external = true
}

data "openstack_networking_subnet_v2" "lab" {
  cidr = "10.5.0.0/24"
}
