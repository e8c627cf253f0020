//! An apply may create and delete one file in either order, or at once: under
//! `create_before_destroy`, or for a resource that was renamed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use slipway_api::Result;
use slipway_plugin::Context;
use slipway_proxmox::VolumeId;
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::provider::Proxmox;

/// What this apply has done with a file so far.
#[derive(Default, PartialEq, Eq)]
pub(super) enum History {
    #[default]
    Untouched,
    /// A new resource has it.
    Stored,
    /// Its resource is gone, and has left it in place.
    Released,
}

#[derive(Default)]
pub(crate) struct FileLocks(Mutex<BTreeMap<String, Arc<Mutex<History>>>>);

/// Each holder has a deadline of its own, so the queue has none.
pub(super) async fn lock_file(
    node: &str,
    file: &VolumeId,
    proxmox: &Proxmox,
    cx: &Context,
) -> Result<OwnedMutexGuard<History>> {
    let node = if is_shared(file, proxmox).await { "" } else { node };
    let name = format!("{node}/{file}");
    let queue = Arc::clone(proxmox.file_locks.0.lock().await.entry(name).or_default());
    Ok(cx
        .deadline(Duration::MAX)
        .race("another operation on the same file", queue.lock_owned())
        .await?)
}

/// Whether every node sees the same file.
pub(super) async fn is_shared(file: &VolumeId, proxmox: &Proxmox) -> bool {
    proxmox.cluster.cached_listing().await.is_some_and(|listing| listing.is_shared(&file.storage))
}
