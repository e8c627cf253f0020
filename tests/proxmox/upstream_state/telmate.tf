resource "proxmox_vm_qemu" "a" {
  name        = "a"
  target_node = "pve01"
  clone       = "debian-template"
  desc        = "first"
  agent       = 1
  cores       = 2
  memory      = 2048
  os_type     = "cloud-init"
  ciuser      = "k3s"
  cipassword  = "hidden by the server"
  sshkeys     = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
  ipconfig0   = "ip=127.78.0.5/24,gw=127.78.0.1"
  ipconfig1   = ""
  disk {
    type    = "scsi"
    storage = "local-lvm"
    size    = "4G"
  }
  network {
    model  = "virtio"
    bridge = "vmbr0"
  }
}
