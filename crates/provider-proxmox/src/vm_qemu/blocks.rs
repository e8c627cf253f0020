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
    /// The emulated card.
    #[tf(default = "std", one_of = DISPLAYS)]
    pub r#type: Word,
    /// Video memory in MiB.
    #[tf(range = 0..=512)]
    pub memory: Option<u32>,
}

#[derive(Model, Clone, Default)]
pub(crate) struct Network {
    /// The emulated card.
    #[tf(one_of = MODELS)]
    pub model: Word,
    /// The MAC address. Proxmox picks one if it is unset.
    #[tf(optional, computed)]
    pub macaddr: Option<Spelled<CardAddress>>,
    /// The bridge, or `nat` for QEMU's own NAT.
    #[tf(default = "nat")]
    pub bridge: Word,
    /// The VLAN tag; -1 for none.
    #[tf(default = -1, range = -1..=4094)]
    pub tag: i64,
    /// Whether Proxmox's firewall applies.
    #[tf(default = false)]
    pub firewall: bool,
    /// The limit in MB a second; 0 for none.
    #[tf(optional, computed)]
    pub rate: Option<f64>,
    /// The MTU, on VirtIO; 1 for the bridge's, 0 for the default.
    #[tf(default = 0, range = 0..=65_520)]
    pub mtu: u32,
    /// The number of packet queues; 0 for the default.
    #[tf(optional, computed, range = 0..=64)]
    pub queues: Option<u32>,
    /// Whether the cable is pulled.
    #[tf(default = false)]
    pub link_down: bool,
}

#[derive(Model, Clone, Default)]
pub(crate) struct QemuDisk {
    /// The bus.
    #[tf(one_of = &["ide", "sata", "scsi", "virtio"])]
    pub r#type: String,
    /// The number on that bus.
    #[tf(optional, computed)]
    pub slot: Option<u32>,
    /// The storage. A change moves the disk.
    pub storage: Word,
    /// The size, such as `20G`. A disk can only grow.
    #[tf(check = checks::disk_size)]
    pub size: Spelled<DiskSize>,
    /// The image format.
    #[tf(optional, computed, one_of = &["", "raw", "qcow2", "vmdk"])]
    pub format: Option<Word>,
    /// The host's cache mode.
    #[tf(default = "none", one_of = &["none", "directsync", "writethrough", "writeback", "unsafe"])]
    pub cache: Word,
    /// Only `false` keeps the disk out of backups. `true` and `1` include it. As in Telmate's provider
    /// up to 2.9.12, `0` leaves that to Proxmox, which includes it.
    #[tf(optional, computed)]
    pub backup: Option<Parsed<Backup>>,
    /// 1 includes the disk in replication. As in Telmate's, 0 leaves that to Proxmox, which includes it.
    #[tf(default = 0, range = 0..=1)]
    pub replicate: u32,
    /// 1 gives the disk its own I/O thread.
    #[tf(default = 0, range = 0..=1)]
    pub iothread: u32,
    /// 1 shows the guest an SSD.
    #[tf(default = 0, range = 0..=1)]
    pub ssd: u32,
    /// Whether the guest's trim requests reach the storage.
    #[tf(one_of = &["", "ignore", "on"])]
    pub discard: Option<Word>,
    /// How QEMU issues I/O.
    #[tf(one_of = &["", "io_uring", "native", "threads"])]
    pub aio: Option<Word>,
    /// MB read and written a second; 0 for no limit.
    #[tf(default = 0)]
    pub mbps: f64,
    /// MB read a second.
    #[tf(default = 0)]
    pub mbps_rd: f64,
    /// MB read a second, in a burst.
    #[tf(default = 0)]
    pub mbps_rd_max: f64,
    /// MB written a second.
    #[tf(default = 0)]
    pub mbps_wr: f64,
    /// MB written a second, in a burst.
    #[tf(default = 0)]
    pub mbps_wr_max: f64,
    /// Reads and writes a second; 0 for no limit.
    #[tf(default = 0)]
    pub iops: u32,
    /// Reads and writes a second, in a burst.
    #[tf(default = 0)]
    pub iops_max: u32,
    /// Seconds that a burst of `iops_max` may last.
    #[tf(default = 0)]
    pub iops_max_length: u32,
    /// Reads a second; 0 for no limit.
    #[tf(default = 0)]
    pub iops_rd: u32,
    /// Reads a second, in a burst.
    #[tf(default = 0)]
    pub iops_rd_max: u32,
    /// Seconds that a burst of `iops_rd_max` may last.
    #[tf(default = 0)]
    pub iops_rd_max_length: u32,
    /// Writes a second; 0 for no limit.
    #[tf(default = 0)]
    pub iops_wr: u32,
    /// Writes a second, in a burst.
    #[tf(default = 0)]
    pub iops_wr_max: u32,
    /// Seconds that a burst of `iops_wr_max` may last.
    #[tf(default = 0)]
    pub iops_wr_max_length: u32,
    /// The volume's name on the storage. Set it to attach one that exists.
    #[tf(optional, computed)]
    pub file: Option<Word>,
    /// `STORAGE:FILE`. Set it to attach a volume that exists.
    #[tf(optional, computed, check = file_id)]
    pub volume: Option<Word>,
    /// Only `disk`: a CD-ROM is given by `iso`.
    #[tf(optional, computed, one_of = &["", "disk"])]
    pub media: Option<String>,
    /// The storage's type, such as `lvmthin`.
    #[tf(computed)]
    pub storage_type: Option<String>,
}

#[derive(Model, Clone)]
pub(crate) struct Serial {
    /// The port's number. The numbers must run from 0 without a gap.
    #[tf(range = 0..=3)]
    pub id: u32,
    /// `socket`, or a device of the host.
    pub r#type: Word,
}

#[derive(Model, Clone)]
pub(crate) struct UnusedDisk {
    /// The storage.
    pub storage: String,
    /// The `N` of `unusedN`.
    pub slot: u32,
    /// The volume's name.
    pub file: String,
}

#[derive(Model, Clone)]
pub(crate) struct Usb {
    /// `spice`, or a device or port of the host, which only `root@pam` may set.
    pub host: Word,
    /// Whether the port is USB 3.
    #[tf(default = false)]
    pub usb3: bool,
}

#[derive(Model, Clone)]
pub(crate) struct Pci {
    /// The device's address on the host, such as `0000:01:00.0`.
    #[tf(default = "")]
    pub host: Word,
    /// 1 shows the guest the device's ROM.
    #[tf(default = 0, range = 0..=1)]
    pub rombar: u32,
    /// 1 puts the device on PCI Express, which needs a `q35` machine.
    #[tf(default = 0, range = 0..=1)]
    pub pcie: u32,
}

#[derive(Model, Clone, Default)]
pub(crate) struct QemuTimeouts {
    /// How long each step of creating the VM may take, such as `"30m"`. It also limits the wait for
    /// the agent to report an address.
    pub create: Option<Duration>,
    /// Not needed.
    #[tf(
        deprecated = "a refresh makes one short try, and keeps the state if that gets no answer."
    )]
    pub read: Option<Duration>,
    /// How long each step of changing the VM may take.
    pub update: Option<Duration>,
    /// How long stopping and deleting the VM may take.
    pub delete: Option<Duration>,
    /// The limit for each operation that has none above.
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
