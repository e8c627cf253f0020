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
    /// The slot of the disk, such as `scsi0`, `virtio1` or `sata2`. The slot identifies the disk. A
    /// change does not move the data: it removes the disk from the old slot, as removing the block
    /// does, and creates a new disk in the new slot.
    #[tf(check = |slot: String| slot_on(&slot, DISK_SLOTS))]
    pub interface: String,
    /// The storage that holds the disk. The default applies only at creation, or when you remove
    /// the argument. A change moves the disk, with its data, without a restart.
    #[tf(default = "local-lvm")]
    pub datastore_id: Option<Word>,
    /// The name of the disk's volume on the storage. Set it to attach an existing volume. With an
    /// empty `datastore_id`, it is a path on the host, which only `root@pam` may set. Defaults to a
    /// new volume that Proxmox names. A change attaches the other volume in place of the current
    /// one, and restarts the VM in the same cases as removing a disk.
    #[tf(optional, computed)]
    pub path_in_datastore: Option<Word>,
    /// The image format of the disk. Defaults to the format that Proxmox chooses for the storage. A
    /// change converts the disk without a restart.
    #[tf(optional, computed, one_of = FORMATS)]
    pub file_format: Option<Word>,
    /// The size of the disk, in GiB. Without it, a new disk gets 8 GiB, or the size of its image if
    /// that is larger, and an existing disk keeps its size. A change grows the disk without a
    /// restart. A smaller size fails the plan.
    #[tf(optional, computed, range = 0..=i64::MAX)]
    pub size: Option<f64>,
    /// The ID of an image of content type `import` to copy into a new disk, such as
    /// `local:import/debian.qcow2`. Without it, a new disk is empty. A change has no effect on an
    /// existing disk, which keeps its data.
    #[tf(unrecorded, default = "", check = importable)]
    pub import_from: Option<Word>,
    /// The ID of an image to copy into a new disk. Unlike `import_from`, it also accepts the
    /// content type `iso`, if the provider has SSH access to the node. Unset by default.
    #[tf(unrecorded, replace, default = "", check = file_id)]
    pub file_id: Option<Word>,
    /// The asynchronous I/O mode that QEMU uses for the disk. A change restarts a running VM.
    #[tf(default = "io_uring", one_of = &["io_uring", "native", "threads"])]
    pub aio: Option<Word>,
    /// Whether Proxmox backups include the disk. A change needs no restart.
    #[tf(default = true)]
    pub backup: Option<bool>,
    /// The host's cache mode for the disk. A change restarts a running VM.
    #[tf(default = "none", one_of = &["none", "directsync", "writethrough", "writeback", "unsafe"])]
    pub cache: Option<Word>,
    /// Whether the guest's discard (TRIM) requests are passed to the storage. A change restarts a
    /// running VM.
    #[tf(default = "ignore", one_of = &["ignore", "on"])]
    pub discard: Option<Word>,
    /// Whether the disk has its own I/O thread. It applies only to SCSI and VirtIO disks. A change
    /// restarts a running VM.
    #[tf(default = false)]
    pub iothread: Option<bool>,
    /// The number of I/O queues of a SCSI disk: at least 2, or 0 for Proxmox's default. A change
    /// restarts a running VM.
    #[tf(default = 0)]
    pub queues: Option<u32>,
    /// Whether Proxmox storage replication includes the disk. A change needs no restart.
    #[tf(default = true)]
    pub replicate: Option<bool>,
    /// The serial number that the guest sees, of at most 20 bytes. Unset by default. A change
    /// restarts a running VM.
    #[tf(default = "", check = short_serial)]
    pub serial: Option<String>,
    /// Whether the guest sees the disk as an SSD. It does not apply to VirtIO disks. A change
    /// restarts a running VM.
    #[tf(default = false)]
    pub ssd: Option<bool>,
    /// Limits on the disk's throughput. A change needs no restart.
    #[tf(block)]
    pub speed: Option<Speed>,
}

#[derive(Model, Clone, Default)]
pub(crate) struct Speed {
    /// The limit on read operations per second. 0 means no limit.
    #[tf(default = 0)]
    pub iops_read: Option<u32>,
    /// The limit on read operations per second during a burst. 0 means no limit.
    #[tf(default = 0)]
    pub iops_read_burstable: Option<u32>,
    /// The limit on write operations per second. 0 means no limit.
    #[tf(default = 0)]
    pub iops_write: Option<u32>,
    /// The limit on write operations per second during a burst. 0 means no limit.
    #[tf(default = 0)]
    pub iops_write_burstable: Option<u32>,
    /// The limit on reads and writes combined, in MB per second. 0 means no limit.
    #[tf(default = 0)]
    pub total: Option<f64>,
    /// The limit on reads, in MB per second. 0 means no limit.
    #[tf(default = 0)]
    pub read: Option<f64>,
    /// The limit on reads during a burst, in MB per second. 0 means no limit.
    #[tf(default = 0)]
    pub read_burstable: Option<f64>,
    /// The limit on writes, in MB per second. 0 means no limit.
    #[tf(default = 0)]
    pub write: Option<f64>,
    /// The limit on writes during a burst, in MB per second. 0 means no limit.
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
        ("virtio", "ssd") => Some("A VirtIO disk does not support SSD emulation. Use a SCSI disk."),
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
            refuse(
                disk.path(Self::QUEUES),
                "Only a SCSI disk has queues, and `queues` must be at least 2.",
            );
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
