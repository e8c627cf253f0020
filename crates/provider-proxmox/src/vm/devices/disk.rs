use slipway_plugin::{Context, Diagnostic, Model, Partial, Path};
use slipway_proxmox::{Config, VolumeId};
use slipway_proxmox_vm::config::{
    DISK_SLOTS, Drive, FORMATS, gibibytes_like, is_iso_typed, split_slot,
};
use slipway_proxmox_vm::edit::{Capacity, DiskSpec};

use crate::vm::link::{Device, Link};
use crate::vm::values::{Word, given, owned, percent_decode, percent_encode, slot_on};

pub const DEFAULT_SIZE: f64 = 8.0;

#[derive(Model, Clone, Default)]
pub(crate) struct Disk {
    /// The slot, such as `scsi0`, `virtio1` or `sata2`. It identifies the disk.
    #[tf(check = |slot: String| slot_on(&slot, DISK_SLOTS))]
    pub interface: String,
    /// The storage. A change moves the disk.
    #[tf(default = "local-lvm")]
    pub datastore_id: Option<Word>,
    /// The volume's name on the storage. Set it to attach a volume that exists, or with an empty
    /// `datastore_id` a path on the host, which only `root@pam` may do.
    #[tf(optional, computed)]
    pub path_in_datastore: Option<Word>,
    /// The image format. A change converts the disk.
    #[tf(optional, computed, one_of = FORMATS)]
    pub file_format: Option<Word>,
    /// The size in GiB. A disk can only grow. A new one has 8, or its image's size if that is more.
    #[tf(optional, computed, range = 0..=i64::MAX)]
    pub size: Option<f64>,
    /// An image of content type `import` to fill a new disk from. A disk that exists keeps its data.
    #[tf(unrecorded, default = "", check = importable)]
    pub import_from: Option<Word>,
    /// Like `import_from`, and it also takes an image of content type `iso` if the provider can
    /// log in to the node with SSH.
    #[tf(unrecorded, replace, default = "", check = file_id)]
    pub file_id: Option<Word>,
    /// How QEMU issues I/O.
    #[tf(default = "io_uring", one_of = &["io_uring", "native", "threads"])]
    pub aio: Option<Word>,
    /// Whether backups include the disk.
    #[tf(default = true)]
    pub backup: Option<bool>,
    /// The host's cache mode.
    #[tf(default = "none", one_of = &["none", "directsync", "writethrough", "writeback", "unsafe"])]
    pub cache: Option<Word>,
    /// Whether the guest's trim requests reach the storage.
    #[tf(default = "ignore", one_of = &["ignore", "on"])]
    pub discard: Option<Word>,
    /// Whether the disk has its own I/O thread. SCSI and VirtIO only.
    #[tf(default = false)]
    pub iothread: Option<bool>,
    /// The number of I/O queues, from 2; 0 for the default. SCSI only.
    #[tf(default = 0)]
    pub queues: Option<u32>,
    /// Whether replication includes the disk.
    #[tf(default = true)]
    pub replicate: Option<bool>,
    /// The serial number that the guest sees, of at most 20 bytes.
    #[tf(default = "", check = short_serial)]
    pub serial: Option<String>,
    /// Whether the guest sees an SSD. Not on VirtIO.
    #[tf(default = false)]
    pub ssd: Option<bool>,
    /// Limits on throughput; 0 is no limit.
    #[tf(block)]
    pub speed: Option<Speed>,
}

#[derive(Model, Clone, Default)]
pub(crate) struct Speed {
    /// Reads a second.
    #[tf(default = 0)]
    pub iops_read: Option<u32>,
    /// Reads a second, in a burst.
    #[tf(default = 0)]
    pub iops_read_burstable: Option<u32>,
    /// Writes a second.
    #[tf(default = 0)]
    pub iops_write: Option<u32>,
    /// Writes a second, in a burst.
    #[tf(default = 0)]
    pub iops_write_burstable: Option<u32>,
    /// MB read and written a second, together.
    #[tf(default = 0)]
    pub total: Option<f64>,
    /// MB read a second.
    #[tf(default = 0)]
    pub read: Option<f64>,
    /// MB read a second, in a burst.
    #[tf(default = 0)]
    pub read_burstable: Option<f64>,
    /// MB written a second.
    #[tf(default = 0)]
    pub write: Option<f64>,
    /// MB written a second, in a burst.
    #[tf(default = 0)]
    pub write_burstable: Option<f64>,
}

pub fn file_id(text: Word) -> Result<(), String> {
    if text.is_empty() { Ok(()) } else { text.parse::<VolumeId>().map(drop) }
}

fn importable(text: Word) -> Result<(), String> {
    if is_iso_typed(&text) {
        return Err(format!(
            "Proxmox cannot import {text}: store it with `content_type = \"import\"`."
        ));
    }
    file_id(text)
}

fn short_serial(serial: String) -> Result<(), String> {
    if serial.len() > 20 { Err(format!("{serial:?} is longer than 20 bytes.")) } else { Ok(()) }
}

/// Why a bus cannot have an option switched on, if it cannot.
pub fn lacks(bus: &str, option: &str) -> Option<&'static str> {
    match (bus, option) {
        ("virtio", "ssd") => Some("A VirtIO disk cannot pose as an SSD; use SCSI."),
        ("ide" | "sata", "iothread") => Some("Only SCSI and VirtIO disks have I/O threads."),
        _ => None,
    }
}

impl Disk {
    pub fn validate(disk: &Partial<'_, Self>, cx: &Context) {
        let refuse = |path, detail: &str| cx.report(Diagnostic::invalid(detail).at(path));
        let slot = disk.get(Self::INTERFACE).unwrap_or_default();
        let bus = split_slot(&slot).0;
        for (path, why) in Self::idle_options(disk) {
            cx.report(Diagnostic::warning(format!("`{path}` has no effect"), why).at(path));
        }
        if disk
            .value(Self::QUEUES)
            .is_some_and(|n| n == 1 || (n > 1 && !matches!(bus, "scsi" | "")))
        {
            refuse(disk.path(Self::QUEUES), "Only a SCSI disk has queues, and at least 2.");
        }
        if given(&disk.value(Self::FILE_ID)).is_some()
            && given(&disk.value(Self::IMPORT_FROM)).is_some()
        {
            refuse(disk.path(Self::FILE_ID), "Set either `file_id` or `import_from`.");
        }
    }

    /// The options that are switched on though the disk's bus lacks them, each with the reason.
    pub fn idle_options(disk: &Partial<'_, Self>) -> Vec<(Path, &'static str)> {
        let slot = disk.get(Self::INTERFACE).unwrap_or_default();
        let on = [Self::SSD, Self::IOTHREAD].into_iter().filter(|it| disk.value(*it) == Some(true));
        on.filter_map(|key| Some((disk.path(key), lacks(split_slot(&slot).0, key.name())?)))
            .collect()
    }

    pub fn spec(&self) -> DiskSpec {
        DiskSpec {
            slot: self.interface.clone(),
            storage: owned(&self.datastore_id),
            format: owned(&self.file_format),
            capacity: self.size.map_or(Capacity::Initially(DEFAULT_SIZE), Capacity::Exactly),
            volume: owned(&self.path_in_datastore),
            image: owned(&self.import_from).or(owned(&self.file_id)),
        }
    }
}

/// Reads where the slot's volume lies, and returns its drive.
pub fn read_volume(
    config: &Config,
    slot: &str,
    storage: &mut Option<Word>,
    format: &mut Option<Word>,
) -> Option<Drive> {
    let drive = Drive::at(config, slot).filter(|drive| !drive.is_cdrom)?;
    *storage = Some(drive.volume.storage.as_str().into());
    *format = Some(drive.format.as_str().into());
    Some(drive)
}

impl Device for Disk {
    fn is_at(config: &Config, key: &str) -> bool {
        Drive::at(config, key).is_some_and(|drive| !drive.is_cdrom)
    }

    fn link(&mut self, link: &mut Link, slot: &str) {
        if !link.reads() {
            link.draft.place_disk(&self.spec());
        } else if let Some(drive) =
            read_volume(&link.draft.config, slot, &mut self.datastore_id, &mut self.file_format)
        {
            self.size = Some(gibibytes_like(drive.bytes.unwrap_or_default(), self.size));
            self.path_in_datastore = Some(drive.volume.name.as_str().into());
        }
        link.properties(slot)
            .explicit(&mut self.aio, "aio", "io_uring")
            .explicit(&mut self.backup, "backup", true)
            .explicit(&mut self.cache, "cache", "none")
            .explicit(&mut self.discard, "discard", "ignore")
            .with(&mut self.queues, "queues", 0u32)
            .explicit(&mut self.replicate, "replicate", true)
            .custom(
                &mut self.serial,
                "serial",
                |serial| percent_decode(serial.unwrap_or_default()),
                |serial| (!serial.is_empty()).then(|| percent_encode(serial)),
            );
        for (flag, name) in [(&mut self.iothread, "iothread"), (&mut self.ssd, "ssd")] {
            match lacks(split_slot(slot).0, name) {
                Some(_) => link.properties(slot).with(flag, name, false),
                None => link.properties(slot).explicit(flag, name, false),
            };
        }

        if link.imports()
            && link
                .draft
                .config
                .get(slot)
                .is_some_and(|text| text.contains(",iops_") || text.contains(",mbps"))
        {
            self.speed = Some(Speed::default());
        }
        if let Some(speed) = &mut self.speed {
            link.properties(slot)
                .with(&mut speed.iops_read, "iops_rd", 0u32)
                .with(&mut speed.iops_read_burstable, "iops_rd_max", 0u32)
                .with(&mut speed.iops_write, "iops_wr", 0u32)
                .with(&mut speed.iops_write_burstable, "iops_wr_max", 0u32)
                .with(&mut speed.total, "mbps", 0)
                .with(&mut speed.read, "mbps_rd", 0)
                .with(&mut speed.read_burstable, "mbps_rd_max", 0)
                .with(&mut speed.write, "mbps_wr", 0)
                .with(&mut speed.write_burstable, "mbps_wr_max", 0);
        }
    }
}
