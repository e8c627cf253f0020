//! Waiting for Cinder's volumes.

use slipway_api::{Error, Result};
use slipway_openstack::Collection;

use crate::operation::{Operation, RELEASE_LIMIT};

pub fn is_at_rest(status: &str) -> bool {
    ["available", "in-use"].contains(&status) || status.starts_with("error")
}

/// Waits while a volume is on its way from a server that has just let go of it.
pub async fn until_free(id: &str, op: &Operation<'_>) -> Result<()> {
    let mut poll = op.poll(format!("volume {id} to be available"));
    loop {
        let volume = op.get(Collection::VOLUMES, id).await?;
        match volume.text("status") {
            "in-use" if poll.elapsed() > RELEASE_LIMIT => {
                let servers = volume.each("attachments", "server_id").join(", ");
                return Err(Error::refused(format!(
                    "volume {id} is attached to server {servers}. Detach the volume first"
                )));
            }
            status if status != "in-use" && is_at_rest(status) => return Ok(()),
            status => poll.pause(status).await?,
        }
    }
}
