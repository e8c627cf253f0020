//! How an image's data gets to Glance.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::json;
use slipway_api::{Error, Result};
use slipway_images::{Checksum, Compression, Fetch, Fetched, Source, fetch};
use slipway_openstack::Object;

use super::{Image, OF, checksum};
use crate::fields::report_pointless;
use crate::managed::Placed;
use crate::operation::Op;

const SIGNATURES: [(&[u8], Compression); 4] = [
    (b"\x1f\x8b", Compression::Gz),
    (b"BZh", Compression::Bz2),
    (b"\xfd7zXZ\0", Compression::Xz),
    (b"\x28\xb5\x2f\xfd", Compression::Zst),
];

fn compression_of(file: &Path) -> Result<Option<Compression>> {
    let mut start = Vec::new();
    std::fs::File::open(file)
        .and_then(|file| file.take(8).read_to_end(&mut start))
        .map_err(Error::refused)?;
    let found = SIGNATURES.iter().find(|(signature, _)| start.starts_with(signature));
    Ok(found.map(|(_, kind)| *kind))
}

impl Image {
    fn source(&self) -> Result<Source> {
        if !self.local_file_path.is_empty() {
            return Ok(Source::Path(self.local_file_path.clone().into()));
        }
        let Source::Url(mut url) = self.image_source_url.parse().map_err(Error::refused)? else {
            return Err(Error::refused("`image_source_url` must start with http:// or https://"));
        };
        if !self.image_source_username.is_empty() {
            // These setters take a percent sign for the start of an escape.
            let escaped = |text: &str| text.replace('%', "%25");
            url.set_username(&escaped(&self.image_source_username))
                .and(url.set_password(Some(&escaped(&self.image_source_password))))
                .map_err(|()| {
                    Error::refused(
                        "`image_source_url` is not a URL that accepts a user name and password",
                    )
                })?;
        }
        Ok(Source::Url(url))
    }

    /// Fills in `image_cache_path` if it is not set.
    pub(super) fn cache_folder(&mut self, op: &Op<'_>) -> PathBuf {
        let usual = || {
            format!(
                "{}/.terraform/image_cache",
                op.cx.environment().home().unwrap_or_default().display()
            )
        };
        PathBuf::from(&*self.image_cache_path.get_or_insert_with(usual))
    }

    /// The file to upload. There is none if Glance is to download it.
    pub(super) async fn obtain(&mut self, op: &Op<'_>) -> Result<Option<Fetched>> {
        let folder = self.cache_folder(op);
        let source = self.source()?;
        if self.web_download {
            return Ok(None);
        }
        if self.decompress || matches!(source, Source::Url(_)) {
            let unusable = |cause| {
                Error::refused(format!(
                    "cannot create the directory {} (`image_cache_path`): {cause}",
                    folder.display()
                ))
            };
            std::fs::create_dir_all(&folder).map_err(unusable)?;
        }
        let name = source.file_name().filter(|_| self.decompress).unwrap_or_default();
        let compression = Compression::from_name(&name).map(|(kind, _)| kind);
        let request = |source, compression| Fetch {
            compression,
            temp_dir: Some(folder.clone()),
            ..Fetch::new(source)
        };
        let first = Fetch {
            checksum: checksum::parse(&self.image_source_checksum)?,
            ..request(source, compression)
        };
        let file = fetch(first, &op.deadline).await.map_err(Error::refused)?;
        if !self.decompress || compression.is_some() {
            return Ok(Some(file));
        }
        let Some(compression) = compression_of(file.path())? else {
            if self.local_file_path.is_empty() {
                return Err(Error::refused(
                    "`decompress` is set, but the source is not gzip, bzip2, xz or zstd",
                ));
            }
            report_pointless(Self::DECOMPRESS, "The file is not gzip, bzip2, xz or zstd.", op.cx);
            return Ok(Some(file));
        };
        let second = request(Source::Path(file.path().into()), Some(compression));
        fetch(second, &op.deadline).await.map(Some).map_err(Error::refused)
    }

    /// Returns once the image is active.
    pub(super) async fn fill(&self, file: Option<Fetched>, op: &Op<'_>) -> Result<()> {
        let request = match &file {
            Some(file) => OF.one(self.id()).join("file").upload(file.path()),
            None => OF
                .one(self.id())
                .join("import")
                .post(json!({"method": {"name": "web-download", "uri": self.image_source_url}})),
        };
        let has_begun = || async {
            let image = op.get(OF, self.id()).await?;
            Ok(image["status"] != "queued" || image["os_glance_import_task"].is_string())
        };
        op.deadline.race("the image upload to finish", op.act(request, has_begun)).await??;

        let mut poll = op.poll(format!("image {} to be active", self.name));
        let image = loop {
            let image = op.get(OF, self.id()).await?;
            match image.text("status") {
                "active" => break image,
                _ if !image.text("os_glance_failed_import").is_empty() => {
                    return Err(Error::refused(
                        "Glance could not import the image. Check that the cloud can reach \
                         `image_source_url`",
                    ));
                }
                status @ ("killed" | "deleted") => {
                    return Err(Error::refused(format!(
                        "Glance did not store the image, whose status is {status}"
                    )));
                }
                "queued" if file.is_some() => {
                    return Err(Error::refused(
                        "Glance discarded the uploaded data. Apply again to repeat the upload",
                    ));
                }
                status => poll.pause(status).await?,
            }
        };
        match file.filter(|_| self.verify_checksum != Some(false)) {
            Some(file) => verify(&file, &image, op).await,
            None => Ok(()),
        }
    }
}

async fn verify(file: &Fetched, image: &Object, op: &Op<'_>) -> Result<()> {
    let theirs = Checksum::new(image.text("os_hash_algo"), image.text("os_hash_value"))
        .or_else(|_| Checksum::new("md5", image.text("checksum")))
        .map_err(|_| {
            Error::refused(
                "Glance reports no checksum for the image, so the upload cannot be verified. Set \
                 `verify_checksum = false` to skip the check",
            )
        })?;
    let request = Fetch { checksum: Some(theirs), ..Fetch::new(Source::Path(file.path().into())) };
    match fetch(request, &op.deadline).await {
        Err(error) => Err(match error.find_cause() {
            Some(slipway_images::ChecksumMismatch { algorithm, expected, actual, .. }) => {
                Error::refused(format!(
                    "the image in Glance has the {algorithm} checksum {expected}, but the \
                     uploaded file has {actual}. If the cloud converts images on upload, set \
                     `verify_checksum = false`"
                ))
            }
            None => Error::refused(error),
        }),
        Ok(_) => Ok(()),
    }
}
