# A pool with a GPU in each machine, and a pool whose data disks outlive its machines.
# Proxmox needs a PCI resource mapping named "gpu", and a bridge vmbr1 for the storage network.

terraform {
  required_providers { slipway = { source = "slipway/slipway" } }
}

variable "subnet" {
  type    = string
  default = "192.0.2.0/24"
}

resource "slipway_cluster" "lab" {
  name               = "lab"
  kubernetes_version = "v1.34.3"
  talos              = { version = "v1.12.6" }
  proxmox            = {}
  control_plane      = { size = 3 }

  network = {
    addresses = "${cidrhost(var.subnet, 11)}-${cidrhost(var.subnet, 99)}"
    gateway   = "${cidrhost(var.subnet, 1)}/${split("/", var.subnet)[1]}"
    vip       = cidrhost(var.subnet, 10)
  }
}

# Its machines go to the hosts that have a free device. With none to spare, each machine goes
# before its replacement comes.
resource "slipway_node_pool" "gpu" {
  cluster = slipway_cluster.lab.handle
  name    = "gpu"
  size    = 2
  machine = { cores = 8, memory = 32768, disk = 200 }
  proxmox = { pci_mappings = ["gpu"], uefi = true, cpu_type = "host" }
  labels  = { "node-role.kubernetes.io/gpu" = "" }
  taints  = ["nvidia.com/gpu=present:NoSchedule"]

  talos = {
    extensions = [
      "siderolabs/nvidia-container-toolkit-production",
      "siderolabs/nvidia-open-gpu-kernel-modules-production",
    ]
    config_patches = [yamlencode({
      machine = {
        kernel = { modules = [for name in ["nvidia", "nvidia_uvm", "nvidia_drm", "nvidia_modeset"] : { name = name }] }
      }
    })]
  }
}

# Each node mounts its disk "data" at /var/mnt/longhorn.
resource "slipway_node_pool" "storage" {
  cluster = slipway_cluster.lab.handle
  name    = "storage"
  size    = 2
  machine = { cores = 4, memory = 8192, extra_disks = { data = { size = 500, keep = true } } }
  proxmox = { extra_cards = [{ bridge = "vmbr1", vlan_id = 20 }] }
  labels  = { "node.longhorn.io/create-default-disk" = "true" }

  talos = {
    extensions = ["siderolabs/iscsi-tools", "siderolabs/util-linux-tools"]
    config_patches = [yamlencode({
      apiVersion   = "v1alpha1"
      kind         = "UserVolumeConfig"
      name         = "longhorn"
      provisioning = { diskSelector = { match = "'/dev/disk/by-id/virtio-data' in disk.symlinks" }, minSize = "10GiB", grow = true }
    })]
  }
}

output "kubeconfig" {
  value     = slipway_cluster.lab.kubeconfig
  sensitive = true
}
