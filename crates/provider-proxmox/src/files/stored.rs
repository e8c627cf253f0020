//! Imports and deletes a file, however it got onto its storage.

use std::time::Duration;

use slipway_plugin::{Context, Diagnostic};
use slipway_proxmox::{Volume, VolumeId};

use super::claims::Place;
use super::locks::{History, lock_file};
use super::stamp::Stamp;
use crate::explain::Explain;
use crate::provider::Proxmox;

const DELETE_LIMIT: Duration = Duration::from_secs(600);

/// `NODE/STORAGE:CONTENT/NAME`
pub(super) async fn find_for_import(
    id: &str,
    proxmox: &Proxmox,
) -> slipway_plugin::Result<(String, VolumeId, Volume)> {
    let summary = format!("Cannot import {id}");
    let parts =
        id.split_once('/').and_then(|(node, file)| Some((node, file.parse::<VolumeId>().ok()?)));
    let (node, file) = parts.ok_or_else(|| {
        Diagnostic::error(&summary, "The ID must look like `pve01/local:iso/name.iso`.")
    })?;
    let found = proxmox.cluster.client.find_file(node, &file).await.explain(&summary)?;
    Ok((
        node.into(),
        file,
        found.ok_or_else(|| Diagnostic::error(summary, "There is no such file."))?,
    ))
}

/// Deletes the file, unless it has become another's.
pub(super) async fn destroy(
    Place { node, file }: Place,
    proxmox: &Proxmox,
    cx: &Context,
) -> slipway_plugin::Result<()> {
    let summary = format!("Cannot delete {file}");
    let mut history = lock_file(&node, &file, proxmox, cx).await.explain(&summary)?;
    if *history == History::Stored {
        return Ok(());
    }
    let deadline = cx.deadline(DELETE_LIMIT);
    if let Some(own) = Stamp::recall(cx) {
        let found = proxmox.cluster.find_file(&node, &file, &deadline).await.explain(&summary)?;
        if found.is_some_and(|found| Stamp::of(&found) != own) {
            *history = History::Released;
            let detail = format!(
                "The file has changed since this resource stored it, so it may belong to \
                 another resource. Unless something uses it or this apply stores it again, \
                 delete it on {node} yourself."
            );
            cx.report(Diagnostic::warning(format!("{file} was left in place"), detail));
            return Ok(());
        }
    }
    proxmox.cluster.delete_file(&node, &file, &deadline).await.explain(summary)
}
