# Every argument that ends up in a VM's config, away from its default. Needs root.
resource "proxmox_vm" "all" {
  node_name           = "pve01"
  vm_id               = 300
  name                = "all.lab"
  description         = "50% of: a, b\nsecond line\n"
  tags                = ["Web", "db", "db"]
  pool_id             = "lab"
  on_boot             = false
  acpi                = false
  kvm                 = false
  tablet_device       = false
  bios                = "ovmf"
  machine             = "q35"
  scsi_hardware       = "virtio-scsi-single"
  hotplug             = "usb,disk"
  keyboard_layout     = "de"
  kvm_arguments       = "-no-hpet"
  hook_script_file_id = "local:snippets/hook.sh"
  boot_order          = ["scsi1", "net0"]

  agent {
    enabled = true
    trim    = true
    type    = "isa"
  }
  amd_sev {
    type           = "es"
    allow_smt      = false
    kernel_hashes  = true
    no_debug       = true
    no_key_sharing = true
  }
  audio_device {
    enabled = true
    device  = "AC97"
    driver  = "none"
  }
  cdrom {
    interface = "sata1"
    file_id   = "local:iso/talos-v1.12.6-nocloud-amd64-secureboot.iso"
  }
  cpu {
    architecture = "x86_64"
    cores        = 2
    sockets      = 3
    hotplugged   = 4
    type         = "max"
    flags        = ["+aes", "-pcid"]
    limit        = 1.5
    units        = 200
    numa         = true
    affinity     = "0-1,3"
  }
  memory {
    dedicated      = 2048
    floating       = 1024
    shared         = 32
    hugepages      = "2"
    keep_hugepages = true
  }
  numa {
    device    = "numa0"
    cpus      = "0-1;4"
    memory    = 2048
    hostnodes = "0"
    policy    = "bind"
  }
  disk {
    interface    = "scsi1"
    datastore_id = "local"
    file_format  = "qcow2"
    size         = 12
    aio          = "threads"
    backup       = false
    cache        = "writeback"
    discard      = "on"
    iothread     = true
    queues       = 4
    replicate    = false
    serial       = "a b,c"
    ssd          = true
    speed {
      iops_read            = 11
      iops_read_burstable  = 12
      iops_write           = 13
      iops_write_burstable = 14
      read                 = 21
      read_burstable       = 22
      write                = 23
      write_burstable      = 24
    }
  }
  efi_disk {
    datastore_id      = "shared"
    file_format       = "qcow2"
    type              = "4m"
    pre_enrolled_keys = true
  }
  tpm_state {
    datastore_id = "shared"
    version      = "v1.2"
  }
  hostpci {
    device   = "hostpci0"
    id       = "0000:01:00"
    pcie     = true
    rombar   = true
    rom_file = "card.rom"
    xvga     = true
  }
  hostpci {
    device  = "hostpci3"
    mapping = "gpu"
    mdev    = "nvidia-63"
  }
  usb {
    host = "1-2"
    usb3 = true
  }
  usb {
    mapping = "dongle"
  }
  initialization {
    datastore_id         = "local"
    interface            = "ide0"
    file_format          = "qcow2"
    type                 = "configdrive2"
    upgrade              = false
    user_data_file_id    = "local:snippets/user.yaml"
    vendor_data_file_id  = "local:snippets/vendor.yaml"
    network_data_file_id = "local:snippets/network.yaml"
    meta_data_file_id    = "local:snippets/meta.yaml"
    dns {
      domain  = "lab.test"
      servers = ["127.78.0.2", "::1"]
    }
    ip_config {
      ipv4 {
        address = "127.78.0.5/24"
        gateway = "127.78.0.1"
      }
      ipv6 {
        address = "2001:db8::5/64"
        gateway = "2001:db8::1"
      }
    }
    user_account {
      username = "ops"
      password = "$5$salt$hash"
      keys     = ["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"]
    }
  }
  network_device {
    bridge       = "vmbr1"
    mac_address  = "02:00:00:ab:cd:01"
    disconnected = true
    firewall     = true
    mtu          = 1400
    queues       = 2
    rate_limit   = 12.5
    vlan_id      = 7
    trunks       = "10;20"
  }
  network_device {
    enabled = false
  }
  network_device {
    model = "e1000"
  }
  operating_system {
    type = "l26"
  }
  rng {
    source    = "/dev/random"
    max_bytes = 512
    period    = 500
  }
  serial_device {
    device = "/dev/ttyS0"
  }
  smbios {
    uuid         = "8E1F3A52-0B7C-4D69-9A10-5C2E7F6B4D83"
    family       = "a"
    manufacturer = "b"
    product      = "c"
    serial       = "d,e"
    sku          = "f"
    version      = "g"
  }
  startup {
    order      = 3
    up_delay   = 20
    down_delay = 30
  }
  vga {
    type      = "qxl"
    memory    = 32
    clipboard = "vnc"
  }
  virtiofs {
    mapping      = "share"
    cache        = "always"
    direct_io    = true
    expose_acl   = true
    expose_xattr = true
  }
  watchdog {
    enabled = true
    model   = "i6300esb" # no VM starts with the other
    action  = "poweroff"
  }
}
