//! Uploads. The node that answers hangs up on one that its handler has not taken within five
//! seconds, and for another node that handler first runs two commands there over SSH.

use std::time::Duration;

use slipway_api::{Error, Kind, Result};
use slipway_proxmox::{Upload, VolumeId};
use slipway_wait::Deadline;
use tokio::time::Instant;

use super::handle::ProxmoxCluster;

/// How long to go on after the first upload that a live server has hung up on.
const PATIENCE: Duration = Duration::from_secs(120);
const ANSWERING_NODE: &str = "localhost";

impl ProxmoxCluster {
    pub async fn upload_file(
        &self,
        node: &str,
        file: &VolumeId,
        what: Upload<'_>,
        deadline: &Deadline,
    ) -> Result<()> {
        let mut retry = slipway_proxmox::retry(deadline, format!("the upload of {file}"));
        let (mut through, mut first_cut, mut turn) = (node, None, None);
        loop {
            let Err(error) = self.client.upload(through, file, what, deadline).await else {
                return Ok(());
            };
            let was_detour = std::mem::replace(&mut through, node) != node;
            let is_cut_off = error.kind == Kind::Uncertain && self.client.version().await.is_ok();
            // The answering node may not have the storage.
            if !(is_cut_off || (was_detour && error.kind == Kind::Refused)) {
                retry.after(error).await?;
                continue;
            }
            match first_cut {
                // Those that were cut off go on one at a time, so as not to wait for a worker.
                None => {
                    let queue = self.upload_retries.lock();
                    turn.replace(deadline.race("other uploads", queue).await?);
                    first_cut = Some(Instant::now());
                }
                Some(since) if since.elapsed() >= PATIENCE => return Err(too_slow(node, error)),
                Some(_) if !was_detour && self.listing(false).await?.is_shared(&file.storage) => {
                    through = ANSWERING_NODE;
                }
                Some(_) => {}
            }
            retry.after(error.with_kind(Kind::Busy)).await?;
        }
    }
}

fn too_slow(node: &str, error: Error) -> Error {
    let why = format!(
        "{error}. Proxmox closes the connection if it cannot accept an upload within 5 \
         seconds. Check the load on {node} and how long `pvesm status` takes there, or use \
         {node} as the provider's `endpoint`"
    );
    error.with_kind(Kind::Refused).with_message(why)
}
