//! The `block_device` block.

use slipway_api::{Error, Result};
use slipway_openstack_server::server::{BootVolume, DiskDestination, DiskSource, ServerDisk};
use slipway_plugin::Model;

use crate::fields::filled;

const NEEDS_DESTINATION: &str = "A `block_device` needs a `destination_type`.";

#[derive(Model, Clone, Default)]
pub(crate) struct BlockDevice {
    /// What the disk is created from.
    #[tf(one_of = &["blank", "image", "snapshot", "volume"])]
    source_type: String,
    /// The ID of the source image, snapshot or volume. Empty by default, which is allowed only when
    /// `source_type` is `blank`.
    #[tf(default = "")]
    pub uuid: String,
    /// Where the disk is stored: `local` on the hypervisor, or `volume` in Cinder. It is empty by
    /// default, but validation fails unless it is set.
    #[tf(default = "", one_of = &["local", "volume"])]
    destination_type: String,
    /// The disk's size in GiB. It must be set for a blank disk, and for a volume that is created
    /// from an image.
    #[tf(default = 0)]
    volume_size: u32,
    /// The disk's place in the boot order: 0 for the boot disk, and -1 for a disk that is not
    /// booted from.
    #[tf(default = 0)]
    boot_index: i64,
    /// Whether the volume is deleted when the server is destroyed. When the server is only
    /// replaced, a volume with `source_type = "volume"` is kept even so.
    #[tf(default = false)]
    delete_on_termination: bool,
    /// The file system to format a local disk with, or `swap`. Without it, Nova chooses.
    #[tf(default = "")]
    guest_format: String,
    /// The Cinder volume type of a new volume. Defaults to the cloud's default type.
    #[tf(default = "")]
    volume_type: String,
    /// The kind of device that the guest sees, such as `disk` or `cdrom`. Without it, Nova chooses.
    #[tf(default = "")]
    device_type: String,
    /// The bus that the disk is attached to, such as `virtio` or `scsi`. Without it, Nova chooses.
    #[tf(default = "")]
    disk_bus: String,
    /// Whether the volume is a multiattach volume, which other servers may have attached at the
    /// same time.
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
