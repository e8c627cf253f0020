//! Imports and deletes a file, however it got onto its storage.

use std::time::Duration;

use slipway_plugin::{Context, Diagnostic};
use slipway_proxmox::{Volume, VolumeId};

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

pub(super) async fn destroy(
    node: &str,
    id: Option<&str>,
    proxmox: &Proxmox,
    cx: &Context,
) -> slipway_plugin::Result<()> {
    let file: VolumeId = id.unwrap_or_default().parse().map_err(Diagnostic::invalid)?;
    proxmox
        .cluster
        .delete_file(node, &file, &cx.deadline(DELETE_LIMIT))
        .await
        .explain(format!("Cannot delete {file}"))
}
