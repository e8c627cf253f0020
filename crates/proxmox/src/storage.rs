//! Storages, and the files on them.

use std::fmt;
use std::str::FromStr;

use reqwest::Method;
use reqwest::multipart::{Form, Part};
use serde::Deserialize;
use serde::de::IgnoredAny;
use slipway_api::{Error, Kind, Result};
use slipway_wait::Deadline;

use crate::loose::{flag, optional, parsed};
use crate::{Params, ProxmoxClient, ProxmoxTask};

/// `storage:name`, such as `local:iso/talos.iso` or `local-lvm:vm-100-disk-0`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VolumeId {
    pub storage: String,
    pub name: String,
}

impl VolumeId {
    pub fn file(storage: &str, content: &str, file_name: &str) -> Self {
        Self { storage: storage.to_owned(), name: format!("{content}/{file_name}") }
    }

    /// For a file: its content type and its name.
    pub fn parts(&self) -> (&str, &str) {
        self.name.split_once('/').unwrap_or(("", &self.name))
    }
}

impl FromStr for VolumeId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once(':') {
            Some((storage, name))
                if !storage.is_empty() && !name.is_empty() && !storage.contains('/') =>
            {
                Ok(Self { storage: storage.into(), name: name.into() })
            }
            _ => Err(format!("{text:?} is not a file ID such as \"local:iso/name.iso\".")),
        }
    }
}

impl fmt::Display for VolumeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.storage, self.name)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Storage {
    pub storage: String,
    #[serde(rename = "type")]
    pub kind: String,
    /// The formats that it holds, as the keys of the first element, and its default one.
    pub format: serde_json::Value,
    /// Content types, separated by commas.
    pub content: String,
    #[serde(deserialize_with = "flag")]
    pub active: bool,
    #[serde(deserialize_with = "flag")]
    pub enabled: bool,
    #[serde(deserialize_with = "flag")]
    pub shared: bool,
    #[serde(deserialize_with = "parsed")]
    pub avail: u64,
    #[serde(deserialize_with = "parsed")]
    pub total: u64,
    #[serde(deserialize_with = "parsed")]
    pub used: u64,
}

impl Storage {
    /// On LVM that depends on the storage's settings. `None` if the server does not say.
    pub fn holds_format(&self, format: &str) -> Option<bool> {
        Some(self.format[0].as_object()?.get(format).is_some_and(|flag| *flag != 0))
    }

    pub fn allows(&self, content: &str) -> bool {
        self.content.split(',').any(|kind| kind == content)
    }

    /// The node should have it, and cannot reach it.
    pub fn is_offline(&self) -> bool {
        self.enabled && !self.active
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Volume {
    pub volid: String,
    #[serde(deserialize_with = "parsed")]
    pub size: u64,
    /// When it was made, in seconds since 1970; 0 on a storage that does not say.
    #[serde(deserialize_with = "parsed")]
    pub ctime: u64,
}

/// What a node learns from the head of a URL.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct UrlMetadata {
    /// The name that the web server suggests, or else the end of the URL.
    pub filename: Option<String>,
    #[serde(deserialize_with = "optional")]
    pub size: Option<u64>,
}

/// What to upload. It is read as it is sent.
#[derive(Clone, Copy)]
pub enum Upload<'a> {
    Bytes(&'a [u8]),
    /// The server checks the SHA-256 before it keeps the file.
    File {
        path: &'a std::path::Path,
        sha256: &'a str,
    },
}

impl ProxmoxClient {
    /// With `target`, only the storages that both nodes share.
    pub async fn storages(&self, node: &str, target: Option<&str>) -> Result<Vec<Storage>> {
        self.get(
            &["nodes", node, "storage"],
            Params::new().flag("format", true).maybe("target", target),
        )
        .await
    }

    /// Whether the list of storages would show this one to the caller, if the node had it.
    pub async fn may_see_storage(&self, node: &str, storage: &str) -> Result<bool> {
        let path = ["nodes", node, "storage", storage, "status"];
        match self.get::<IgnoredAny>(&path, Params::new()).await {
            Err(error) if error.kind == Kind::Denied => Ok(false),
            Err(error) if error.kind != Kind::Refused => Err(error),
            _ => Ok(true),
        }
    }

    /// True only with proof. Each kind of storage has its own words for a missing volume, and a
    /// listing omits what the caller may not use, so both must agree.
    pub async fn is_volume_missing(&self, node: &str, volume: &VolumeId) -> Result<bool> {
        let path = ["nodes", node, "storage", &volume.storage, "content", &volume.to_string()];
        let is_missing = match self.get::<IgnoredAny>(&path, Params::new()).await {
            Err(error) if error.kind == Kind::Refused => {
                self.find_file(node, volume).await.map(|found| found.is_none())
            }
            reply => reply.map(|_| false),
        };
        match is_missing {
            Err(error) if matches!(error.kind, Kind::Denied | Kind::Refused) => Ok(false),
            verdict => verdict,
        }
    }

    pub async fn find_file(&self, node: &str, file: &VolumeId) -> Result<Option<Volume>> {
        let path = ["nodes", node, "storage", &file.storage, "content"];
        // A disk lies in no folder, or in one that is named for its VM.
        let folder = file.parts().0;
        let content = if folder.bytes().all(|it| it.is_ascii_digit()) { "images" } else { folder };
        let listed: Vec<Volume> = self.get(&path, Params::new().with("content", content)).await?;
        Ok(listed.into_iter().find(|volume| volume.volid == file.to_string()))
    }

    pub async fn iso_images(&self, node: &str, storage: &str) -> Result<Vec<Volume>> {
        let params = Params::new().with("content", "iso");
        self.get(&["nodes", node, "storage", storage, "content"], params).await
    }

    /// The disks that bear a VM's ID, whether or not its config has them.
    pub async fn disks_of(&self, node: &str, storage: &str, id: u32) -> Result<Vec<Volume>> {
        let params = Params::new().with("content", "images").with("vmid", id);
        self.get(&["nodes", node, "storage", storage, "content"], params).await
    }

    pub async fn delete_file(&self, node: &str, file: &VolumeId) -> Result<ProxmoxTask<'_>> {
        let path = ["nodes", node, "storage", &file.storage, "content", &file.to_string()];
        self.submit(Method::DELETE, &path, &Params::new()).await
    }

    /// `params` are `url` and `verify-certificates`, as for [`Self::download`].
    pub async fn url_metadata(&self, node: &str, params: Params) -> Result<UrlMetadata> {
        self.get(&["nodes", node, "query-url-metadata"], params).await
    }

    /// Has the node download a file. It will not overwrite one.
    pub async fn download(
        &self,
        node: &str,
        file: &VolumeId,
        params: Params,
    ) -> Result<ProxmoxTask<'_>> {
        let (content, name) = file.parts();
        let path = ["nodes", node, "storage", &file.storage, "download-url"];
        self.submit(Method::POST, &path, &params.with("content", content).with("filename", name))
            .await
    }

    /// Overwrites a file of the same name, so it is safe to repeat.
    pub async fn upload(
        &self,
        node: &str,
        file: &VolumeId,
        what: Upload<'_>,
        deadline: &Deadline,
    ) -> Result<()> {
        let (content, name) = file.parts();
        // The server parses the parts in this order, with the file last.
        let mut form = Form::new().text("content", content.to_owned());
        let part = match what {
            Upload::Bytes(bytes) => Part::bytes(bytes.to_vec()),
            Upload::File { path, sha256 } => {
                form =
                    form.text("checksum-algorithm", "sha256").text("checksum", sha256.to_owned());
                Part::file(path).await.map_err(|cause| {
                    Error::from_cause(Kind::Invalid, cause)
                        .context(format!("cannot read {}", path.display()))
                })?
            }
        };
        let part = part.file_name(name.to_owned()).mime_str("application/octet-stream");
        let path = ["nodes", node, "storage", &file.storage, "upload"];
        let request = self
            .request(Method::POST, &path)
            .await?
            .timeout(deadline.remaining())
            .multipart(form.part("filename", part.expect("the media type is well-formed")));
        let upid = deadline
            .race(&format!("the upload of {file}"), self.transport.exchange(request))
            .await??;
        ProxmoxTask::new(self, upid).finish(deadline).await
    }
}
