//! The blocks of a `proxmox_vm_qemu`.

use std::time::Duration;

use slipway_plugin::{Model, Parsed};

use super::checks;
use super::values::{Backup, CardAddress, DiskSize, Spelled};
use crate::vm::devices::disk::file_id;
use crate::vm::devices::network::MODELS;
use crate::vm::devices::peripherals::DISPLAYS;
use crate::vm::values::Word;

#[derive(Model, Clone)]
pub(crate) struct Display {
    /// The emulated graphics card, or a serial port to use as the console.
    #[tf(default = "std", one_of = DISPLAYS)]
    pub r#type: Word,
    /// The video memory, in MiB. Defaults to the size that Proxmox chooses.
    #[tf(range = 0..=512)]
    pub memory: Option<u32>,
}

#[derive(Model, Clone, Default)]
pub(crate) struct Network {
    /// The emulated network interface model. A change unplugs the interface and plugs it in again,
    /// or restarts the VM if that fails or `hotplug` does not include `network`.
    #[tf(one_of = MODELS)]
    pub model: Word,
    /// The MAC address of the interface. Without it, Proxmox generates an address, which then stays
    /// the same. A change unplugs the interface and plugs it in again, or restarts the VM if that
    /// fails or `hotplug` does not include `network`.
    #[tf(optional, computed)]
    pub macaddr: Option<Spelled<CardAddress>>,
    /// The bridge to which the interface is attached, or `nat` for QEMU's user-mode NAT. A change
    /// from one bridge to another needs no restart. A change to or from `nat` re-plugs the
    /// interface, as a change of `model` does.
    #[tf(default = "nat")]
    pub bridge: Word,
    /// The VLAN tag of the interface. -1 means untagged. A change needs no restart.
    #[tf(default = -1, range = -1..=4094)]
    pub tag: i64,
    /// Whether the Proxmox firewall applies to the interface. A change needs no restart.
    #[tf(default = false)]
    pub firewall: bool,
    /// The bandwidth limit, in MB per second. 0 means no limit. Without it, a new VM has no limit,
    /// and an existing interface keeps its own. A change needs no restart.
    #[tf(optional, computed)]
    pub rate: Option<f64>,
    /// The MTU of a VirtIO interface, in bytes. 1 uses the bridge's MTU, and 0 uses Proxmox's
    /// default. A change unplugs the interface and plugs it in again, or restarts the VM if that
    /// fails or `hotplug` does not include `network`.
    #[tf(default = 0, range = 0..=65_520)]
    pub mtu: u32,
    /// The number of packet queues. 0 uses Proxmox's default. Without it, a new VM gets 0, and an
    /// existing interface keeps its own. A change unplugs the interface and plugs it in again, or
    /// restarts the VM if that fails or `hotplug` does not include `network`.
    #[tf(optional, computed, range = 0..=64)]
    pub queues: Option<u32>,
    /// Whether the link is down, as if the cable were unplugged. A change needs no restart.
    #[tf(default = false)]
    pub link_down: bool,
}

#[derive(Model, Clone, Default)]
pub(crate) struct QemuDisk {
    /// The bus to which the disk is attached. A change does not move the data: it detaches the
    /// disk, as removing the block does, and creates a new disk on the new bus.
    #[tf(one_of = &["ide", "sata", "scsi", "virtio"])]
    pub r#type: String,
    /// The number of the disk on its bus, such as 1 for `scsi1`. Defaults to the block's position
    /// among all `disk` blocks, from 0. A change does not move the data: the block then describes
    /// whichever disk is in the new slot, or a new one.
    #[tf(optional, computed)]
    pub slot: Option<u32>,
    /// The storage that holds the disk. A change moves the disk, with its data, without a restart.
    pub storage: Word,
    /// The size of the disk with its unit, such as `20G`. A change grows the disk without a
    /// restart. A smaller size fails the plan.
    #[tf(check = checks::disk_size)]
    pub size: Spelled<DiskSize>,
    /// The image format of the disk. Defaults to the format that Proxmox chooses for the storage. A
    /// change converts the disk without a restart.
    #[tf(optional, computed, one_of = &["", "raw", "qcow2", "vmdk"])]
    pub format: Option<Word>,
    /// The host's cache mode for the disk. A change restarts a running VM.
    #[tf(default = "none", one_of = &["none", "directsync", "writethrough", "writeback", "unsafe"])]
    pub cache: Word,
    /// Whether Proxmox backups include the disk. Only `false` excludes it. `true` and `1` include
    /// it, and so does `0`, which leaves the choice to Proxmox as Telmate's provider did up to
    /// 2.9.12. The disk is included by default. A change needs no restart.
    #[tf(optional, computed)]
    pub backup: Option<Parsed<Backup>>,
    /// Whether storage replication includes the disk. 1 includes it. As in Telmate's provider, 0
    /// leaves the choice to Proxmox, which also includes it. A change needs no restart.
    #[tf(default = 0, range = 0..=1)]
    pub replicate: u32,
    /// Set it to 1 to give a SCSI or VirtIO disk its own I/O thread. A change restarts a running
    /// VM.
    #[tf(default = 0, range = 0..=1)]
    pub iothread: u32,
    /// Set it to 1 to show the disk to the guest as an SSD. VirtIO disks do not support that. A
    /// change restarts a running VM.
    #[tf(default = 0, range = 0..=1)]
    pub ssd: u32,
    /// Whether the guest's discard (TRIM) requests are passed to the storage. Without it, a new
    /// disk ignores them. A change restarts a running VM.
    #[tf(one_of = &["", "ignore", "on"])]
    pub discard: Option<Word>,
    /// The asynchronous I/O mode that QEMU uses for the disk. Without it, a new disk uses
    /// `io_uring`. A change restarts a running VM.
    #[tf(one_of = &["", "io_uring", "native", "threads"])]
    pub aio: Option<Word>,
    /// The limit on reads and writes combined, in MB per second. 0 means no limit. A change needs
    /// no restart.
    #[tf(default = 0)]
    pub mbps: f64,
    /// The limit on reads, in MB per second. 0 means no limit. A change needs no restart.
    #[tf(default = 0)]
    pub mbps_rd: f64,
    /// The limit on reads during a burst, in MB per second. 0 means no limit. A change needs no
    /// restart.
    #[tf(default = 0)]
    pub mbps_rd_max: f64,
    /// The limit on writes, in MB per second. 0 means no limit. A change needs no restart.
    #[tf(default = 0)]
    pub mbps_wr: f64,
    /// The limit on writes during a burst, in MB per second. 0 means no limit. A change needs no
    /// restart.
    #[tf(default = 0)]
    pub mbps_wr_max: f64,
    /// The limit on read and write operations per second, combined. 0 means no limit. A change
    /// needs no restart.
    #[tf(default = 0)]
    pub iops: u32,
    /// The limit on read and write operations per second during a burst. 0 means no limit. A change
    /// needs no restart.
    #[tf(default = 0)]
    pub iops_max: u32,
    /// How long a burst at `iops_max` may last, in seconds. 0 uses Proxmox's default. A change
    /// needs no restart.
    #[tf(default = 0)]
    pub iops_max_length: u32,
    /// The limit on read operations per second. 0 means no limit. A change needs no restart.
    #[tf(default = 0)]
    pub iops_rd: u32,
    /// The limit on read operations per second during a burst. 0 means no limit. A change needs no
    /// restart.
    #[tf(default = 0)]
    pub iops_rd_max: u32,
    /// How long a burst at `iops_rd_max` may last, in seconds. 0 uses Proxmox's default. A change
    /// needs no restart.
    #[tf(default = 0)]
    pub iops_rd_max_length: u32,
    /// The limit on write operations per second. 0 means no limit. A change needs no restart.
    #[tf(default = 0)]
    pub iops_wr: u32,
    /// The limit on write operations per second during a burst. 0 means no limit. A change needs no
    /// restart.
    #[tf(default = 0)]
    pub iops_wr_max: u32,
    /// How long a burst at `iops_wr_max` may last, in seconds. 0 uses Proxmox's default. A change
    /// needs no restart.
    #[tf(default = 0)]
    pub iops_wr_max_length: u32,
    /// The name of the disk's volume on the storage. Set it to attach an existing volume. Defaults
    /// to a new volume that Proxmox names. A change attaches the other volume in place of the
    /// current one, and restarts the VM in the same cases as removing a disk.
    #[tf(optional, computed)]
    pub file: Option<Word>,
    /// The ID of the disk's volume, as `STORAGE:FILE`. Set it to attach an existing volume.
    /// Defaults to a new volume that Proxmox names. A change attaches the other volume in place of
    /// the current one, and restarts the VM in the same cases as removing a disk.
    #[tf(optional, computed, check = file_id)]
    pub volume: Option<Word>,
    /// The kind of drive. To add a CD-ROM drive, use the VM's `iso` argument. Defaults to `disk`. A
    /// change does not affect the running VM.
    #[tf(optional, computed, one_of = &["", "disk"])]
    pub media: Option<String>,
    /// The type of the disk's storage, such as `lvmthin`.
    #[tf(computed)]
    pub storage_type: Option<String>,
}

#[derive(Model, Clone)]
pub(crate) struct Serial {
    /// The number of the serial port. The numbers must start at 0 and have no gaps.
    #[tf(range = 0..=3)]
    pub id: u32,
    /// What the serial port is connected to: `socket` for a Unix socket on the host, or the path of
    /// a host device, which only `root@pam` may set.
    pub r#type: Word,
}

#[derive(Model, Clone)]
pub(crate) struct UnusedDisk {
    /// The storage that holds the volume.
    pub storage: String,
    /// The number in the volume's config key, such as 0 for `unused0`.
    pub slot: u32,
    /// The name of the volume on its storage.
    pub file: String,
}

#[derive(Model, Clone)]
pub(crate) struct Usb {
    /// The host's USB device or port to pass through, which only `root@pam` may set, or `spice`.
    pub host: Word,
    /// Whether the device is attached to a USB 3 port.
    #[tf(default = false)]
    pub usb3: bool,
}

#[derive(Model, Clone)]
pub(crate) struct Pci {
    /// The PCI address of the device on the host, such as `0000:01:00.0`. Without it, the plan
    /// fails for a new device.
    #[tf(default = "")]
    pub host: Word,
    /// Set it to 1 to let the guest see the device's ROM.
    #[tf(default = 0, range = 0..=1)]
    pub rombar: u32,
    /// Set it to 1 to attach the device as PCI Express, which needs the machine type `q35`.
    #[tf(default = 0, range = 0..=1)]
    pub pcie: u32,
}

#[derive(Model, Clone, Default)]
pub(crate) struct QemuTimeouts {
    /// How long each step of creating the VM may take, such as `"30m"`. It also replaces
    /// `guest_agent_ready_timeout`. Defaults to `default`, then to the provider's `pm_timeout`, and
    /// then to 30 minutes.
    pub create: Option<Duration>,
    /// Accepted for compatibility with Telmate's provider, and ignored. Without it, nothing
    /// changes.
    #[tf(deprecated = "A refresh makes one short attempt, and keeps the state if Proxmox does \
             not respond. Remove this argument.")]
    pub read: Option<Duration>,
    /// How long each step of updating the VM may take, such as `"30m"`. Defaults to `default`, then
    /// to the provider's `pm_timeout`, and then to 30 minutes.
    pub update: Option<Duration>,
    /// How long stopping and deleting the VM may take, such as `"10m"`. Defaults to `default`, and
    /// then to 5 minutes.
    pub delete: Option<Duration>,
    /// The time limit for each of `create`, `update` and `delete` that is unset, such as `"30m"`.
    /// Without it, each has its own default.
    pub default: Option<Duration>,
}

impl QemuDisk {
    pub fn interface(&self, position: usize) -> String {
        format!("{}{}", self.r#type, self.slot.unwrap_or(position as u32))
    }

    /// The limits on operations a second, by Proxmox's names for them.
    pub fn iops_limits(&mut self) -> [(&'static str, &mut u32); 9] {
        [
            ("iops", &mut self.iops),
            ("iops_max", &mut self.iops_max),
            ("iops_max_length", &mut self.iops_max_length),
            ("iops_rd", &mut self.iops_rd),
            ("iops_rd_max", &mut self.iops_rd_max),
            ("iops_rd_max_length", &mut self.iops_rd_max_length),
            ("iops_wr", &mut self.iops_wr),
            ("iops_wr_max", &mut self.iops_wr_max),
            ("iops_wr_max_length", &mut self.iops_wr_max_length),
        ]
    }
}
