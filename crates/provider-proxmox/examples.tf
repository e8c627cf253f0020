provider "proxmox" {
  endpoint = "https://pve.example.com:8006/" # and PROXMOX_VE_API_TOKEN
}

resource "proxmox_vm" "web" {
  name      = "web"
  node_name = "pve01"
  clone { vm_id = 9000 }
  cpu { cores = 2 }
  memory { dedicated = 4096 }
  initialization {
    ip_config {
      ipv4 {
        address = "192.0.2.11/24"
        gateway = "192.0.2.1"
      }
    }
  }
}

import {
  to = proxmox_vm.web
  id = "pve01/100" # or "100"
}

resource "proxmox_vm_qemu" "web" {
  name        = "web"
  target_node = "pve01"
  clone       = "debian-template"
  ipconfig0   = "ip=192.0.2.11/24,gw=192.0.2.1"
}

import {
  to = proxmox_vm_qemu.web
  id = "pve01/qemu/100"
}

resource "proxmox_download_file" "debian" {
  node_name    = "pve01"
  datastore_id = "local"
  content_type = "import"
  url          = "https://images.example.com/debian.qcow2"
}

import {
  to = proxmox_download_file.debian
  id = "pve01/local:import/debian.qcow2"
}

resource "proxmox_file" "installer" {
  node_name    = "pve01"
  datastore_id = "local"
  source_file { path = "installer.iso" }
}

import {
  to = proxmox_file.installer
  id = "pve01/local:iso/installer.iso"
}

resource "proxmox_pool" "lab" {
  pool_id = "lab"
}

import {
  to = proxmox_pool.lab
  id = "lab"
}

data "proxmox_version" "this" {}

data "proxmox_nodes" "all" {}

data "proxmox_node" "first" {
  node_name = "pve01"
}

data "proxmox_datastores" "first" {
  node_name = "pve01"
}

data "proxmox_vms" "tagged" {
  tags = ["talos"]
}

data "proxmox_vm" "template" {
  node_name = "pve01"
  vm_id     = 9000
}

data "proxmox_virtual_environment_vm" "template" {
  node_name = "pve01"
  vm_id     = 9000
}

output "mac_address" {
  value = provider::proxmox::mac_address("web")
}
