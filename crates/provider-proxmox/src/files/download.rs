use std::time::Duration;

use slipway_api::{Error, Kind};
use slipway_images::{Checksum, Compression, Fetch, Source, Transport};
use slipway_plugin::{Context, Diagnostic, Model, Partial, Plan, Resource, Result, async_trait};
use slipway_proxmox::{Params, Upload, VolumeId};
use slipway_wait::Deadline;

use super::claims::{Place, claim, claim_deletion};
use super::locks::{History, lock_file};
use super::naming::{compression_of, file_id};
use super::source::{PROBE_LIMIT, from_source};
use super::stamp::Stamp;
use super::stored;
use crate::explain::Explain;
use crate::provider::Proxmox;

/// In private state: the sizes at the download, on the storage and at the URL.
const SIZES: &str = "sizes";

/// A file from a URL. The node downloads it itself, unless it is compressed in a way that the node
/// cannot undo: `.xz`, or anything of content type `import`. Then the provider downloads, verifies
/// and decompresses it as a stream, into a sparse file in `tmp_dir`, and uploads that.
///
/// Import it as `pve01/local:iso/name.iso`.
#[derive(Model, Clone)]
pub(crate) struct DownloadFile {
    /// The node.
    #[tf(replace)]
    node_name: String,
    /// The storage.
    #[tf(replace)]
    datastore_id: String,
    /// What the file is. A disk's `import_from` needs `import`.
    #[tf(replace, one_of = &["iso", "import", "vztmpl"])]
    content_type: String,
    /// Where to get it. It is required.
    #[tf(unrecorded, replace, check = web_address)]
    url: Option<String>,
    /// The name to store it under: unless set, the end of the URL without `.xz`, `.zst`, `.gz` or `.bz2`.
    #[tf(optional, computed, replace)]
    file_name: Option<String>,
    /// The checksum of the file as it is published, before decompression.
    #[tf(unrecorded, replace)]
    checksum: Option<String>,
    /// That checksum's algorithm.
    #[tf(unrecorded, replace, one_of = &["md5", "sha1", "sha224", "sha256", "sha384", "sha512"])]
    checksum_algorithm: Option<String>,
    /// How the file is compressed, if the end of its URL does not say. `lzo` works only for `iso`.
    #[tf(unrecorded, replace, one_of = &["xz", "zst", "gz", "bz2", "lzo"])]
    decompression_algorithm: Option<String>,
    /// Whether the file is downloaded again when its size changes, on the storage or at the URL.
    #[tf(unrecorded, default = true)]
    overwrite: bool,
    /// Whether a file that already has this name is replaced, instead of being an error.
    #[tf(unrecorded, default = false)]
    overwrite_unmanaged: bool,
    /// Whether the URL's certificate is checked.
    #[tf(unrecorded, default = true)]
    verify: bool,
    /// Seconds that the whole transfer may take.
    #[tf(unrecorded, default = 600)]
    upload_timeout: u64,
    /// The file's ID, such as `local:import/talos.raw`. It is known at plan time.
    #[tf(computed)]
    id: Option<String>,
    /// The size on the storage, in bytes.
    #[tf(computed)]
    size: Option<u64>,
}

fn web_address(url: String) -> Result<(), String> {
    match url.parse() {
        Ok(Source::Url(_)) => Ok(()),
        _ => Err("It must be a URL that starts with http:// or https://.".into()),
    }
}

impl DownloadFile {
    fn place(&self) -> Result<Place> {
        Place::new(&self.node_name, self.id.as_deref())
    }

    fn source(&self) -> Result<Source, String> {
        self.url.as_deref().unwrap_or_default().parse().map_err(|cause| format!("{cause}"))
    }

    /// The file's ID, and the compression to undo.
    fn target(&self) -> Result<(VolumeId, Option<String>), String> {
        let published = self.source()?.file_name().unwrap_or_default();
        let (implied, plain) = compression_of(&published, &self.content_type);
        let (implied, plain) =
            match plain.strip_suffix(".lzo").filter(|_| self.content_type == "iso") {
                Some(plain) => (Some("lzo".to_owned()), plain),
                None => (implied.map(|compression| compression.to_string()), plain),
            };
        let file = file_id(
            &self.datastore_id,
            &self.content_type,
            self.file_name.as_deref().unwrap_or(plain),
        )?;
        // bpg's users call xz `zst`, because a node's zstd program also reads xz.
        let named = self
            .decompression_algorithm
            .clone()
            .filter(|named| named != "zst" || implied.as_deref() != Some("xz"));
        Ok((file, named.or(implied)))
    }

    fn transport(&self) -> Transport {
        Transport { insecure: !self.verify, tls13_only: false }
    }

    async fn published_size(&self, cx: &Context) -> Option<u64> {
        slipway_images::probe(&self.source().ok()?, &self.transport(), &cx.deadline(PROBE_LIMIT))
            .await
            .ok()?
            .size
    }

    async fn transfer(
        &self,
        file: &VolumeId,
        compression: Option<&str>,
        proxmox: &Proxmox,
        deadline: &Deadline,
    ) -> slipway_api::Result<()> {
        let node = &self.node_name;
        if let Some(algorithm) =
            compression.filter(|algorithm| *algorithm == "xz" || self.content_type != "iso")
        {
            let checksum = self.checksum_algorithm.as_ref().zip(self.checksum.as_ref());
            let request = Fetch {
                source: self.source().map_err(Error::refused)?,
                compression: Some(algorithm.parse::<Compression>().map_err(from_source)?),
                checksum: checksum
                    .map(|(kind, sum)| Checksum::new(kind, sum))
                    .transpose()
                    .map_err(from_source)?,
                transport: self.transport(),
                temp_dir: proxmox.cluster.temp_dir.clone(),
            };
            let image = slipway_images::fetch(request, deadline).await.map_err(from_source)?;
            let what = Upload::File { path: image.path(), sha256: image.sha256() };
            return proxmox.cluster.upload_file(node, file, what, deadline).await;
        }

        // In the node's messages, a URL's secrets are hidden as far as the next space.
        let params = Params::new()
            .maybe("url", self.url.as_ref().map(|url| url.trim().replace(' ', "%20")))
            .flag("verify-certificates", self.verify)
            .maybe("compression", compression)
            .maybe("checksum", self.checksum.as_deref().map(str::trim))
            .maybe("checksum-algorithm", self.checksum_algorithm.as_ref());
        let (mut retry, mut in_doubt) =
            (slipway_proxmox::retry(deadline, format!("the download of {file}")), false);
        loop {
            let download = async {
                proxmox
                    .cluster
                    .client
                    .download(node, file, params.clone())
                    .await?
                    .finish(deadline)
                    .await
            };
            let Err(error) = download.await else { return Ok(()) };
            in_doubt |= error.kind == Kind::Uncertain;
            // The node never overwrites, and shows the file only once it is whole.
            if in_doubt && proxmox.cluster.find_file(node, file, deadline).await?.is_some() {
                return Ok(());
            }
            retry.after(error).await?;
        }
    }
}

/// Where the configuration puts the file, if that is known yet.
fn planned_place(plan: &Plan<DownloadFile>) -> Option<Result<Place, String>> {
    let file_name = plan.config().get(DownloadFile::FILE_NAME)?;
    if file_name.is_none() {
        plan.config().get(DownloadFile::URL)?;
    }
    let mut wanted = DownloadFile { file_name, ..plan.planned_so_far()? };
    // With a name of its own, the file's ID does not depend on a URL that is unknown.
    wanted.url.get_or_insert_with(|| "http://localhost/".into());
    Some(wanted.target().map(|(file, _)| Place { node: wanted.node_name.clone(), file }))
}

async fn replace_if_resized(plan: &mut Plan<DownloadFile>, prior: &DownloadFile, cx: &Context) {
    let Some((stored, published)) = cx.recall::<(u64, Option<u64>)>(SIZES) else {
        return;
    };
    if plan.is_replacement() || plan.planned().get(DownloadFile::OVERWRITE) != Some(true) {
        return;
    }
    let place = match prior.size {
        Some(size) if size != stored => "on the storage",
        _ if published.is_some()
            && prior.published_size(cx).await.is_some_and(|size| Some(size) != published) =>
        {
            "at its URL"
        }
        _ => return,
    };
    let detail = format!("Its size has changed {place}. `overwrite = false` keeps it as it is.");
    cx.report(Diagnostic::warning(
        format!("{} will be downloaded again", prior.id.as_deref().unwrap_or_default()),
        detail,
    ));
    plan.set_unknown(DownloadFile::SIZE);
    plan.replace(DownloadFile::SIZE);
}

#[async_trait]
impl Resource for DownloadFile {
    type Provider = Proxmox;

    fn validate(config: &Partial<'_, Self>, cx: &Context) {
        let refuse = |path, detail: &str| cx.report(Diagnostic::invalid(detail).at(path));
        if !config.is_set(Self::URL) {
            refuse(config.path(Self::URL), "`url` is required.");
        }
        match (config.get(Self::CHECKSUM_ALGORITHM), config.get(Self::CHECKSUM)) {
            (Some(Some(algorithm)), Some(Some(sum))) => {
                if let Err(cause) = Checksum::new(&algorithm, &sum) {
                    refuse(config.path(Self::CHECKSUM), &format!("{cause}."));
                }
            }
            (Some(Some(_)), Some(None)) | (Some(None), Some(Some(_))) => {
                refuse(
                    config.path(Self::CHECKSUM),
                    "Set both `checksum` and `checksum_algorithm`, or neither.",
                );
            }
            _ => {}
        }
        let is_lzo = config.value(Self::DECOMPRESSION_ALGORITHM).as_deref() == Some("lzo");
        if is_lzo && config.get(Self::CONTENT_TYPE).is_some_and(|content| content != "iso") {
            let detail =
                "Only the node can undo lzo, and it does so only for the content type `iso`.";
            refuse(config.path(Self::DECOMPRESSION_ALGORITHM), detail);
        }
    }

    async fn plan(plan: &mut Plan<Self>, proxmox: Option<&Proxmox>, cx: &Context) -> Result<()> {
        let (prior, wanted) = (plan.prior().cloned(), planned_place(plan));
        if let Some(prior) = &prior {
            replace_if_resized(plan, prior, cx).await;
        }
        let had = prior.as_ref().map(Self::place).transpose()?;
        let places = [had, wanted.clone().and_then(Result::ok)];
        let source = plan.config().value(Self::URL).map(Into::into);
        claim(plan, places, source, proxmox, cx).await?;
        if prior.is_some() {
            return Ok(());
        }
        if let Some(wanted) = wanted {
            let file = wanted.map_err(|why| Diagnostic::invalid(why).at(Self::FILE_NAME))?.file;
            let name = plan.config().value(Self::FILE_NAME);
            plan.set(Self::FILE_NAME, &name.or(Some(file.parts().1.into())));
            plan.set(Self::ID, &Some(file.to_string()));
        }
        match proxmox {
            Some(proxmox) => proxmox.require_reachable().await,
            None => Ok(()),
        }
    }

    async fn plan_destroy(&self, proxmox: &Proxmox, cx: &Context) -> Result<()> {
        claim_deletion(self.place()?, proxmox, cx)
    }

    async fn create(mut self, proxmox: &Proxmox, cx: &Context) -> Result<Self> {
        let (file, compression) = self.target().map_err(Diagnostic::invalid)?;
        let (summary, node) = (format!("Cannot download {file}"), self.node_name.clone());
        let mut history = lock_file(&node, &file, proxmox, cx).await.explain(&summary)?;
        let deadline = cx.deadline(Duration::from_secs(self.upload_timeout));
        if proxmox.cluster.find_file(&node, &file, &deadline).await.explain(&summary)?.is_some() {
            if !self.overwrite_unmanaged && *history != History::Released {
                let advice = format!("Import it as `{node}/{file}`, or set `overwrite_unmanaged`.");
                return Err(
                    Diagnostic::error(summary, "A file of that name exists.").advise(advice)
                );
            }
            proxmox.cluster.delete_file(&node, &file, &deadline).await.explain(&summary)?;
        }
        // A replacement starts with the private state of what it replaces.
        Stamp::remember(None, cx);
        self.id = Some(file.to_string());
        self.file_name.get_or_insert_with(|| file.parts().1.into());
        cx.checkpoint(&self);
        let transferred = self.transfer(&file, compression.as_deref(), proxmox, &deadline).await;
        if transferred
            .as_ref()
            .is_err_and(|error| matches!(error.kind, Kind::Invalid | Kind::Refused | Kind::Denied))
        {
            cx.discard_checkpoint();
        }
        transferred.explain(&summary)?;
        *history = History::Stored;

        let found = proxmox.cluster.find_file(&node, &file, &deadline).await.explain(&summary)?;
        Stamp::remember(found.as_ref(), cx);
        self.size = found.map(|found| found.size);
        let published =
            if compression.is_some() { self.published_size(cx).await } else { self.size };
        cx.remember(SIZES, &(self.size.unwrap_or_default(), published));
        Ok(self)
    }

    async fn read(self, proxmox: &Proxmox, cx: &Context) -> Result<Option<Self>> {
        let label = self.id.clone().unwrap_or_default();
        let file: VolumeId = label.parse().map_err(Diagnostic::invalid)?;
        let read = async {
            let found = proxmox.cluster.client.find_file(&self.node_name, &file).await?;
            let found = found.inspect(|found| Stamp::adopt(found, cx));
            Ok(found.map(|found| Self { size: Some(found.size), ..self.clone() }))
        };
        proxmox.refresh(self.clone(), &label, cx, read).await
    }

    /// Whatever concerns the file itself replaces it.
    async fn update(self, _: Self, _: &Proxmox, _: &Context) -> Result<Self> {
        Ok(self)
    }

    async fn delete(self, proxmox: &Proxmox, cx: &Context) -> Result<()> {
        stored::destroy(self.place()?, proxmox, cx).await
    }

    async fn import(id: &str, proxmox: &Proxmox, _: &Context) -> Result<Self> {
        let (node, file, found) = stored::find_for_import(id, proxmox).await?;
        Self::from_fields([
            Self::NODE_NAME.encode(&node),
            Self::DATASTORE_ID.encode(&file.storage),
            Self::CONTENT_TYPE.encode(&file.parts().0.into()),
            Self::FILE_NAME.encode(&Some(file.parts().1.into())),
            Self::ID.encode(&Some(found.volid)),
            Self::SIZE.encode(&Some(found.size)),
        ])
    }
}
