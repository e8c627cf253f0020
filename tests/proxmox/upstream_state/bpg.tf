resource "proxmox_virtual_environment_pool" "lab" {
  pool_id = "lab"
}

resource "proxmox_virtual_environment_download_file" "image" {
  node_name    = "pve01"
  datastore_id = "local"
  content_type = "iso"
  url          = "http://127.78.0.2:9/debian.img"
}

resource "proxmox_virtual_environment_file" "user" {
  node_name    = "pve01"
  datastore_id = "local"
  content_type = "snippets"
  source_raw {
    data      = "{}"
    file_name = "user.yaml"
  }
}

resource "proxmox_virtual_environment_file" "iso" {
  node_name    = "pve01"
  datastore_id = "local"
  source_file {
    path = "own.iso"
  }
}

resource "proxmox_virtual_environment_vm" "blank" {
  name            = "blank"
  node_name       = "pve01"
  description     = "first\n"
  tags            = ["web", "db"]
  pool_id         = proxmox_virtual_environment_pool.lab.id
  bios            = "ovmf"
  machine         = "q35"
  stop_on_destroy = true
  agent { enabled = true }
  operating_system { type = "l26" }
  memory { dedicated = 2048 }
  cpu {
    cores = 2
    type  = "x86-64-v2-AES"
  }
  cdrom { file_id = proxmox_virtual_environment_file.iso.id }
  disk {
    interface = "virtio0"
    file_id   = proxmox_virtual_environment_download_file.image.id
    size      = 20
    iothread  = true
  }
  disk { interface = "scsi1" }
  efi_disk { type = "4m" }
  tpm_state {}
  serial_device {}
  network_device { enabled = false }
  network_device { vlan_id = 7 }
  initialization {
    vendor_data_file_id = proxmox_virtual_environment_file.user.id
    dns { servers = ["127.78.0.2"] }
    ip_config {}
    ip_config {
      ipv4 { address = "127.78.0.5/24" }
    }
    user_account {
      username = "ops"
      password = "hidden by the server"
    }
  }
}

resource "proxmox_virtual_environment_vm" "copy" {
  name      = "copy"
  node_name = "pve01"
  vm_id     = 101
  clone { vm_id = 9000 }
  memory { dedicated = 2048 }
}
