use serde_json::{Value as Json, json};
use slipway_api::{Error, Kind, Result};
use slipway_openstack::{Collection, Object};
use slipway_plugin::Model;

use super::OF;
use crate::fields::{Wire, mirror};
use crate::operation::Op;

const ATTACHED: &str = "os-extended-volumes:volumes_attached";

#[derive(Model, Clone, Default)]
pub struct BlockDevice {
    /// What it is made from.
    #[tf(one_of = &["blank", "image", "snapshot", "volume"])]
    pub source_type: String,
    /// The ID of that image, snapshot or volume.
    #[tf(default = "")]
    pub uuid: String,
    /// Whether it lies on the host or in Cinder.
    #[tf(default = "", one_of = &["local", "volume"])]
    pub destination_type: String,
    /// The size in GiB.
    #[tf(default = 0)]
    volume_size: u32,
    /// 0 for the disk to boot from, and -1 for one that is not booted.
    #[tf(default = 0)]
    pub boot_index: i64,
    /// Delete the volume when the server is destroyed. A replacement spares a volume that existed before the server.
    #[tf(default = false)]
    pub delete_on_termination: bool,
    /// A file system for a local disk, or `swap`.
    #[tf(default = "")]
    guest_format: String,
    /// The type of a new volume.
    #[tf(default = "")]
    pub volume_type: String,
    /// Such as `cdrom`.
    #[tf(default = "")]
    device_type: String,
    /// Such as `scsi`.
    #[tf(default = "")]
    disk_bus: String,
    /// Whether other servers may have the volume too.
    #[tf(default = false)]
    pub multiattach: bool,
}

mirror! {
    BlockDevice: source_type, uuid, destination_type, boot_index, delete_on_termination, guest_format, volume_type,
    device_type, disk_bus
}

impl BlockDevice {
    pub fn as_sent(&self) -> Json {
        let mut fields = self.to_json();
        if self.volume_size > 0 {
            fields["volume_size"] = self.volume_size.into();
        }
        fields
    }

    pub fn is_boot_volume(&self) -> bool {
        self.boot_index == 0 && self.destination_type == "volume"
    }

    pub fn is_boot_image(&self) -> bool {
        self.boot_index == 0 && self.source_type == "image"
    }

    /// A volume that something else has made, and owns.
    pub fn is_borrowed(&self) -> bool {
        self.source_type == "volume"
    }

    pub fn flaw(&self) -> Option<&'static str> {
        let is_new = self.source_type == "blank"
            || self.source_type == "image" && self.destination_type == "volume";
        if self.destination_type.is_empty() {
            Some("A `block_device` needs a `destination_type`.")
        } else if self.source_type != "blank" && self.uuid.is_empty() {
            Some("A `block_device` that is not blank needs the `uuid` of its source.")
        } else if is_new && self.volume_size == 0 {
            Some("This `block_device` needs a `volume_size`.")
        } else {
            None
        }
    }

    /// The boot volume of an imported server. Nova does not say how it was asked for.
    pub async fn boot_volume(server: &Object, op: &Op<'_>) -> Result<Option<Self>> {
        let mut bootable = Vec::new();
        for attached in server.children(ATTACHED) {
            let volume = op.get(Collection::VOLUMES, attached.id()).await?;
            if volume["bootable"] == "true" {
                bootable.push((attached, volume));
            }
        }
        let first =
            bootable.into_iter().min_by_key(|(_, volume)| volume.each("attachments", "device"));
        Ok(first.map(|(attached, volume)| {
            let image: String = volume.child("volume_image_metadata").field("image_id");
            let delete_on_termination = attached.field("delete_on_termination");
            let device = Self {
                destination_type: "volume".into(),
                delete_on_termination,
                ..Self::default()
            };
            if delete_on_termination && !image.is_empty() {
                Self {
                    source_type: "image".into(),
                    uuid: image,
                    volume_size: volume.field("size"),
                    ..device
                }
            } else {
                Self { source_type: "volume".into(), uuid: volume.field("id"), ..device }
            }
        }))
    }
}

/// Keeps Nova from deleting volumes that the server's successor may need.
pub async fn spare_borrowed(devices: &[BlockDevice], server: &Object, op: &Op<'_>) -> Result<()> {
    let is_borrowed = |id: &str| devices.iter().any(|it| it.is_borrowed() && it.uuid == id);
    for volume in server.children(ATTACHED) {
        let id = volume.id();
        if volume["delete_on_termination"] != true || !is_borrowed(id) {
            continue;
        }
        let body = json!({"volumeAttachment": {"volumeId": id, "delete_on_termination": false}});
        let request = OF.one(server.id()).join("os-volume_attachments").join(id).put(body);
        match op.call(request.needs(85, "Sparing a volume that has `delete_on_termination`")).await
        {
            Err(error) if error.kind == Kind::Unsupported => {
                return Err(Error::refused(format!(
                    "{error}. Replacing the server would delete volume {id}. Copy it, and then destroy the server with `-target`"
                )));
            }
            outcome => outcome?,
        };
        let detail = format!(
            "Volume {id} has `delete_on_termination`, but it is older than its server, which is only being replaced."
        );
        op.warn("A volume was kept", detail);
    }
    Ok(())
}
