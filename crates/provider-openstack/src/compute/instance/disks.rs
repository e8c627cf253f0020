//! The `block_device` block.

use slipway_api::{Error, Result};
use slipway_openstack_server::server::{BootVolume, DiskDestination, DiskSource, ServerDisk};
use slipway_plugin::Model;

use crate::fields::filled;

const NEEDS_DESTINATION: &str = "A `block_device` needs a `destination_type`.";

#[derive(Model, Clone, Default)]
pub(crate) struct BlockDevice {
    /// What it is made from.
    #[tf(one_of = &["blank", "image", "snapshot", "volume"])]
    source_type: String,
    /// The ID of that image, snapshot or volume.
    #[tf(default = "")]
    pub uuid: String,
    /// Whether it lies on the host or in Cinder.
    #[tf(default = "", one_of = &["local", "volume"])]
    destination_type: String,
    /// The size in GiB.
    #[tf(default = 0)]
    volume_size: u32,
    /// 0 for the disk to boot from, and -1 for one that is not booted.
    #[tf(default = 0)]
    boot_index: i64,
    /// Delete the volume when the server is destroyed. A replacement spares a volume that existed before the server.
    #[tf(default = false)]
    delete_on_termination: bool,
    /// A file system for a local disk, or `swap`.
    #[tf(default = "")]
    guest_format: String,
    /// The type of a new volume.
    #[tf(default = "")]
    volume_type: String,
    /// Such as `cdrom`.
    #[tf(default = "")]
    device_type: String,
    /// Such as `scsi`.
    #[tf(default = "")]
    disk_bus: String,
    /// Whether other servers may have the volume too.
    #[tf(default = false)]
    multiattach: bool,
}

impl BlockDevice {
    fn source(&self) -> Option<DiskSource> {
        DiskSource::ALL.into_iter().find(|it| it.name() == self.source_type)
    }

    fn destination(&self) -> Option<DiskDestination> {
        DiskDestination::ALL.into_iter().find(|it| it.name() == self.destination_type)
    }

    pub fn spec(&self) -> Result<ServerDisk> {
        let (source, destination) =
            self.source().zip(self.destination()).ok_or(Error::refused(NEEDS_DESTINATION))?;
        Ok(ServerDisk {
            source,
            source_id: filled(&self.uuid),
            destination,
            size_gib: Some(self.volume_size).filter(|size| *size > 0),
            boot_index: self.boot_index,
            delete_on_termination: self.delete_on_termination,
            guest_format: filled(&self.guest_format),
            volume_type: filled(&self.volume_type),
            device_type: filled(&self.device_type),
            bus: filled(&self.disk_bus),
            multiattach: self.multiattach,
        })
    }

    pub fn is_boot_volume(&self) -> bool {
        self.boot_index == 0 && self.destination() == Some(DiskDestination::Volume)
    }

    pub fn is_boot_image(&self) -> bool {
        self.boot_index == 0 && self.source() == Some(DiskSource::Image)
    }

    /// A volume that something else has made, and owns.
    pub fn is_borrowed(&self) -> bool {
        self.source() == Some(DiskSource::Volume)
    }

    pub fn flaw(&self) -> Option<&'static str> {
        let is_blank = self.source() == Some(DiskSource::Blank);
        let is_new = is_blank
            || self.source() == Some(DiskSource::Image)
                && self.destination() == Some(DiskDestination::Volume);
        if self.destination_type.is_empty() {
            Some(NEEDS_DESTINATION)
        } else if !is_blank && self.uuid.is_empty() {
            Some("A `block_device` that is not blank needs the `uuid` of its source.")
        } else if is_new && self.volume_size == 0 {
            Some("This `block_device` needs a `volume_size`.")
        } else {
            None
        }
    }

    /// The block of an imported server. Nova does not say how the volume was asked for.
    pub fn guess(volume: BootVolume) -> Self {
        let (source, uuid, volume_size) = match volume.image_id {
            Some(image) if volume.delete_on_termination => {
                (DiskSource::Image, image, volume.size_gib)
            }
            _ => (DiskSource::Volume, volume.id, 0),
        };
        Self {
            source_type: source.name().into(),
            uuid,
            destination_type: DiskDestination::Volume.name().into(),
            volume_size,
            delete_on_termination: volume.delete_on_termination,
            ..Self::default()
        }
    }
}
