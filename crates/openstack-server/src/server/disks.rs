//! The volumes that a server has.

use serde_json::json;
use slipway_api::{Error, Kind, Result};
use slipway_openstack::{Collection, Object};

use super::observed::{AttachedVolume, Server};
use super::read::OF;
use crate::operation::Operation;

#[derive(Debug, Clone)]
pub struct BootVolume {
    pub id: String,
    /// The image that it was filled from.
    pub image_id: Option<String>,
    pub size_gib: u32,
    pub delete_on_termination: bool,
}

/// Nova does not say which one it boots from, so this is the first that is bootable.
pub async fn boot_volume(server: &Server, op: &Operation<'_>) -> Result<Option<BootVolume>> {
    let mut bootable = Vec::new();
    for attached in &server.volumes {
        let volume = op.get(Collection::VOLUMES, &attached.id).await?;
        if volume["bootable"] == "true" {
            bootable.push((attached, volume));
        }
    }
    let read = |(attached, volume): (&AttachedVolume, Object)| {
        let image_id: String = volume.child("volume_image_metadata").field("image_id");
        BootVolume {
            id: volume.field("id"),
            image_id: Some(image_id).filter(|id| !id.is_empty()),
            size_gib: volume.field("size"),
            delete_on_termination: attached.delete_on_termination,
        }
    };
    Ok(bootable.into_iter().min_by_key(|(_, it)| it.each("attachments", "device")).map(read))
}

/// Keeps Nova from deleting a volume with its server.
pub(super) async fn spare(server: &Server, id: &str, op: &Operation<'_>) -> Result<()> {
    let body = json!({"volumeAttachment": {"volumeId": id, "delete_on_termination": false}});
    let request = OF.one(&server.id).join("os-volume_attachments").join(id).put(body);
    match op.call(request.needs(85, "Keeping a volume that has `delete_on_termination`")).await {
        Err(error) if error.kind == Kind::Unsupported => Err(Error::refused(format!(
            "{error}. Replacing the server would delete volume {id} and its data, so the server \
             was not deleted. To go ahead, copy or back up the volume, and then destroy the \
             server with `-target`, which also deletes the volume"
        ))),
        outcome => outcome.map(drop),
    }
}
