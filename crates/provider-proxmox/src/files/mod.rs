//! Files on a storage: downloaded by the node, or uploaded by us.

mod download;
mod upload;

pub use download::DownloadFile;
use slipway_api::{Error, Kind, Result};
use slipway_images::{Compression, Fetched};
use slipway_plugin::{Context, Diagnostic};
use slipway_proxmox::{Upload, Volume, VolumeId};
use slipway_wait::Deadline;
pub use upload::File;

use super::Proxmox;
use super::explain::Explain;

/// A look at a file's source during a plan is short, and its failure changes nothing.
const PROBE_LIMIT: std::time::Duration = std::time::Duration::from_secs(5);
const DELETE_LIMIT: std::time::Duration = std::time::Duration::from_secs(600);

/// The endings that Proxmox demands of each content type. A snippet may have any.
const ENDINGS: &[(&str, &[&str])] = &[
    ("iso", &[".iso", ".img"]),
    ("import", &[".qcow2", ".raw", ".vmdk", ".ova"]),
    ("vztmpl", &[".tar.gz", ".tar.xz", ".tar.zst", ".tar.bz2"]),
];

/// The file's ID, with its name cleaned as the server would clean it.
fn file_id(storage: &str, content: &str, name: &str) -> Result<VolumeId, String> {
    let clean = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"_.-".contains(c), "_");
    let endings = ENDINGS.iter().find(|(kind, _)| *kind == content).map(|(_, endings)| *endings);
    if let Some(endings) =
        endings.filter(|endings| !endings.iter().any(|end| clean.to_lowercase().ends_with(end)))
    {
        let endings = slipway_plugin::describe(endings);
        return Err(format!(
            "The name of a file of type `{content}` must end in {endings}, and {name:?} does not. Set `file_name`."
        ));
    }
    if clean.trim_matches('.').is_empty() {
        return Err("The file has no name. Set `file_name`.".into());
    }
    Ok(VolumeId::file(storage, content, &clean))
}

/// A disk image is of no use to Proxmox while it is compressed. A container template is.
fn compression_of<'a>(source_name: &'a str, content: &str) -> (Option<Compression>, &'a str) {
    match Compression::from_name(source_name).filter(|_| matches!(content, "iso" | "import")) {
        Some((compression, plain)) => (Some(compression), plain),
        None => (None, source_name),
    }
}

/// `NODE/STORAGE:CONTENT/NAME`
async fn find_for_import(
    id: &str,
    proxmox: &Proxmox,
) -> slipway_plugin::Result<(String, VolumeId, Volume)> {
    let summary = format!("Cannot import {id}");
    let parts =
        id.split_once('/').and_then(|(node, file)| Some((node, file.parse::<VolumeId>().ok()?)));
    let (node, file) = parts.ok_or_else(|| {
        Diagnostic::error(&summary, "The ID must look like `pve01/local:iso/name.iso`.")
    })?;
    let found = proxmox.client.find_file(node, &file).await.explain(&summary)?;
    Ok((
        node.into(),
        file,
        found.ok_or_else(|| Diagnostic::error(summary, "There is no such file."))?,
    ))
}

async fn destroy(
    node: &str,
    id: Option<&str>,
    proxmox: &Proxmox,
    cx: &Context,
) -> slipway_plugin::Result<()> {
    let file: VolumeId = id.unwrap_or_default().parse().map_err(Diagnostic::invalid)?;
    proxmox
        .delete_file(node, &file, &cx.deadline(DELETE_LIMIT))
        .await
        .explain(format!("Cannot delete {file}"))
}

fn from_source(cause: slipway_api::Error) -> Error {
    Error::new(Kind::Refused, cause.to_string())
}

impl Proxmox {
    async fn find_file(
        &self,
        node: &str,
        file: &VolumeId,
        deadline: &Deadline,
    ) -> Result<Option<Volume>> {
        slipway_proxmox::retry(deadline, format!("the listing of {}", file.storage))
            .run(|| self.client.find_file(node, file))
            .await
    }

    async fn upload_file(
        &self,
        node: &str,
        file: &VolumeId,
        image: &Fetched,
        deadline: &Deadline,
    ) -> Result<()> {
        let what = Upload::File { path: image.path(), sha256: image.sha256() };
        slipway_proxmox::retry(deadline, format!("the upload of {file}"))
            .run(|| self.client.upload(node, file, what, deadline))
            .await
    }

    /// A file that is already gone counts as deleted.
    pub async fn delete_file(
        &self,
        node: &str,
        file: &VolumeId,
        deadline: &Deadline,
    ) -> Result<()> {
        let delete = || self.try_delete_file(node, file, deadline);
        slipway_proxmox::retry(deadline, format!("{file} to be deleted")).run(delete).await
    }

    pub async fn try_delete_file(
        &self,
        node: &str,
        file: &VolumeId,
        deadline: &Deadline,
    ) -> Result<()> {
        let deleted = async { self.client.delete_file(node, file).await?.finish(deadline).await };
        let Err(error) = deleted.await else { return Ok(()) };
        // An earlier try, whose reply was lost, may have deleted it.
        match self.client.find_file(node, file).await {
            Ok(None) if error.kind != Kind::Denied => Ok(()),
            _ => Err(error),
        }
    }
}
