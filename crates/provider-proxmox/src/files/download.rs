use std::time::Duration;

use slipway_api::{Error, Kind};
use slipway_images::{Checksum, Compression, Fetch, Source, Transport};
use slipway_plugin::{Context, Diagnostic, Model, Partial, Plan, Resource, Result, async_trait};
use slipway_proxmox::{Params, Upload, UrlMetadata, VolumeId};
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

/// Downloads a file, such as an ISO or a disk image, from a URL to a Proxmox storage. Destroying
/// the resource deletes the file, unless the file has changed since it was downloaded.
///
/// The Proxmox node normally downloads the file itself. A node cannot decompress `.xz` files or
/// files of content type `import`, so the provider downloads, verifies and decompresses those into
/// a sparse file in its `tmp_dir`, and then uploads the result.
///
/// When the URL, checksum or size changes and the file's `id` stays the same, the file is
/// downloaded again as an update in place. Import a file as `pve01/local:iso/name.iso`.
#[derive(Model, Clone)]
pub(crate) struct DownloadFile {
    /// The name of the Proxmox node that stores the file.
    #[tf(replace)]
    node_name: String,
    /// The name of the storage that holds the file.
    #[tf(replace)]
    datastore_id: String,
    /// The Proxmox content type of the file. An image for a disk's `import_from` must have the type
    /// `import`.
    #[tf(replace, one_of = &["iso", "import", "vztmpl"])]
    content_type: String,
    /// The `http://` or `https://` URL to download. Without it, the plan fails. A change downloads
    /// the file again. If `file_name` is unset and the new URL gives another file name, the change
    /// replaces the resource.
    #[tf(unrecorded, check = web_address)]
    url: Option<String>,
    /// The name under which the file is stored. Defaults to the last part of the URL, without
    /// `.xz`, `.zst`, `.gz` or `.bz2`. If Proxmox would reject that name, the name that the web
    /// server suggests is used.
    #[tf(optional, computed, replace)]
    file_name: Option<String>,
    /// The expected checksum of the file as it is published, before decompression, in hex. Set it
    /// together with `checksum_algorithm`. Without it, the download is not verified. Changing it to
    /// another checksum downloads the file again.
    #[tf(unrecorded)]
    checksum: Option<String>,
    /// The algorithm of `checksum`. A change downloads the file again, unless `checksum` is removed
    /// too.
    #[tf(unrecorded, one_of = &["md5", "sha1", "sha224", "sha256", "sha384", "sha512"])]
    checksum_algorithm: Option<String>,
    /// The format from which to decompress the file. `lzo` works only with the content type `iso`.
    /// Defaults to the format that the URL's file extension shows. A change downloads the file
    /// again.
    #[tf(unrecorded, one_of = &["xz", "zst", "gz", "bz2", "lzo"])]
    decompression_algorithm: Option<String>,
    /// Whether to download the file again when its size changes, on the storage or at the URL.
    /// Changing it to `true` downloads the file again if its size has already changed.
    #[tf(unrecorded, default = true)]
    overwrite: bool,
    /// Whether to overwrite an existing file of the same name when the resource is created. If
    /// `false`, such a file makes the apply fail. A change is only recorded, and does not download
    /// the file again.
    #[tf(unrecorded, default = false)]
    overwrite_unmanaged: bool,
    /// Whether to verify the TLS certificate of the server at `url`. A change is only recorded, and
    /// does not download the file again.
    #[tf(unrecorded, default = true)]
    verify: bool,
    /// How long the whole transfer may take, in seconds. A change is only recorded, and does not
    /// download the file again.
    #[tf(unrecorded, default = 600)]
    upload_timeout: u64,
    /// The file's ID, such as `local:import/talos.raw`. It is known at plan time.
    #[tf(computed)]
    id: Option<String>,
    /// The size of the file on the storage, in bytes.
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

    /// The compression that a published name shows, and the name without it.
    fn unpacked<'a>(&self, published: &'a str) -> (Option<String>, &'a str) {
        let (implied, plain) = compression_of(published, &self.content_type);
        match plain.strip_suffix(".lzo").filter(|_| self.content_type == "iso") {
            Some(plain) => (Some("lzo".to_owned()), plain),
            None => (implied.map(|compression| compression.to_string()), plain),
        }
    }

    fn published_name(&self) -> String {
        self.source().ok().and_then(|source| source.file_name()).unwrap_or_default()
    }

    /// The compression to undo.
    fn compression(&self) -> Option<String> {
        let implied = self.unpacked(&self.published_name()).0;
        // bpg's users call xz `zst`, because a node's zstd program also reads xz.
        let named = self.decompression_algorithm.clone();
        named.filter(|named| named != "zst" || implied.as_deref() != Some("xz")).or(implied)
    }

    /// The algorithm and the sum. To Proxmox, an empty sum is none.
    fn checksum(&self) -> Option<(&str, &str)> {
        let sum = self.checksum.as_deref().map(str::trim).filter(|sum| !sum.is_empty());
        self.checksum_algorithm.as_deref().zip(sum)
    }

    async fn target(&self, proxmox: Option<&Proxmox>, cx: &Context) -> Result<VolumeId, String> {
        let named = |name: &str| file_id(&self.datastore_id, &self.content_type, name);
        if let Some(name) = &self.file_name {
            return named(name);
        }
        let by_url = named(self.unpacked(&self.published_name()).1);
        let Some(proxmox) = proxmox.filter(|_| by_url.is_err()) else { return by_url };
        let suggested = self.ask_node(proxmox, cx).await.and_then(|found| found.filename);
        let plain = |name: &str| match self.decompression_algorithm {
            Some(_) => named(self.unpacked(name).1),
            None => named(name),
        };
        suggested.and_then(|name| plain(&name).ok()).map_or(by_url, Ok)
    }

    fn transport(&self) -> Transport {
        Transport { insecure: !self.verify, tls13_only: false }
    }

    /// In the node's messages, a URL's secrets are hidden as far as the next space.
    fn url_params(&self) -> Params {
        Params::new()
            .maybe("url", self.url.as_ref().map(|url| url.trim().replace(' ', "%20")))
            .flag("verify-certificates", self.verify)
    }

    async fn ask_node(&self, proxmox: &Proxmox, cx: &Context) -> Option<UrlMetadata> {
        let ask = proxmox.cluster.client.url_metadata(&self.node_name, self.url_params());
        cx.deadline(PROBE_LIMIT).race("the URL", ask).await.ok()?.ok()
    }

    /// The size at the URL, if it is given. It fails if neither we nor the node get an answer.
    async fn published_size(
        &self,
        proxmox: Option<&Proxmox>,
        cx: &Context,
    ) -> slipway_api::Result<Option<u64>> {
        let (source, deadline) = (self.source().map_err(Error::refused)?, cx.deadline(PROBE_LIMIT));
        match (slipway_images::probe(&source, &self.transport(), &deadline).await, proxmox) {
            (Err(error), Some(proxmox)) => {
                self.ask_node(proxmox, cx).await.map(|found| found.size).ok_or(from_source(error))
            }
            (probed, _) => Ok(probed?.size),
        }
    }

    /// `is_as_published` says that the stored file has the size that the URL had.
    async fn remember_sizes(&self, is_as_published: bool, proxmox: &Proxmox, cx: &Context) {
        let published = match is_as_published {
            true => self.size,
            false => self.published_size(Some(proxmox), cx).await.ok().flatten(),
        };
        cx.remember(SIZES, &(self.size.unwrap_or_default(), published));
    }

    /// Notes the file that has just been stored.
    async fn record(
        &mut self,
        file: &VolumeId,
        proxmox: &Proxmox,
        deadline: &Deadline,
        cx: &Context,
    ) -> slipway_api::Result<()> {
        let found = proxmox.cluster.find_file(&self.node_name, file, deadline).await?;
        Stamp::remember(found.as_ref(), cx);
        self.size = found.map(|found| found.size);
        self.remember_sizes(self.compression().is_none(), proxmox, cx).await;
        Ok(())
    }

    /// The compression, if the node cannot undo it.
    fn own_decompression(&self) -> Option<String> {
        self.compression().filter(|algorithm| algorithm == "xz" || self.content_type != "iso")
    }

    async fn transfer(
        &self,
        file: &VolumeId,
        proxmox: &Proxmox,
        deadline: &Deadline,
    ) -> slipway_api::Result<()> {
        let node = &self.node_name;
        if let Some(algorithm) = self.own_decompression() {
            let request = Fetch {
                source: self.source().map_err(Error::refused)?,
                compression: Some(algorithm.parse::<Compression>().map_err(from_source)?),
                checksum: self
                    .checksum()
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

        let (algorithm, sum) = self.checksum().unzip();
        let params = (self.url_params().maybe("compression", self.compression()))
            .maybe("checksum", sum)
            .maybe("checksum-algorithm", algorithm);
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
async fn planned_place(
    plan: &Plan<DownloadFile>,
    proxmox: Option<&Proxmox>,
    cx: &Context,
) -> Option<Result<Place, String>> {
    let file_name = plan.config().get(DownloadFile::FILE_NAME)?;
    // With a name of its own, the file's ID does not depend on a URL that is unknown.
    if file_name.is_none() {
        plan.config().get(DownloadFile::URL)?;
    }
    let wanted = DownloadFile { file_name, ..plan.planned_so_far()? };
    let file = wanted.target(proxmox, cx).await;
    // Without a provider, the node could not be asked for a name.
    if file.is_err() && wanted.file_name.is_none() && proxmox.is_none() {
        return None;
    }
    Some(file.map(|file| Place { node: wanted.node_name, file }))
}

/// Whether the configuration may ask for other bytes. After an import there is nothing to compare.
fn has_new_source(plan: &Plan<DownloadFile>, prior: &DownloadFile) -> bool {
    let is_unchecked = (plan.planned().get(DownloadFile::CHECKSUM))
        .is_some_and(|sum| sum.unwrap_or_default().trim().is_empty());
    let has_new_checksum = !is_unchecked
        && (plan.may_change(DownloadFile::CHECKSUM)
            || plan.may_change(DownloadFile::CHECKSUM_ALGORITHM));
    prior.url.is_some()
        && (has_new_checksum
            || plan.may_change(DownloadFile::URL)
            || plan.may_change(DownloadFile::DECOMPRESSION_ALGORITHM))
}

/// Why `overwrite` calls for a new download, if it does.
async fn new_size(prior: &DownloadFile, proxmox: Option<&Proxmox>, cx: &Context) -> Option<String> {
    let (stored, published) = cx.recall::<(u64, Option<u64>)>(SIZES)?;
    let place = if prior.size.is_some_and(|size| size != stored) {
        "on the storage"
    } else if published? != prior.published_size(proxmox, cx).await.ok()?? {
        "at its URL"
    } else {
        return None;
    };
    Some(format!(
        "The file's size has changed {place}. To keep the current file, set `overwrite = false`."
    ))
}

/// Plans a new download of a file that exists, and returns whether there is one.
async fn plan_again(
    plan: &mut Plan<DownloadFile>,
    prior: &DownloadFile,
    proxmox: Option<&Proxmox>,
    cx: &Context,
) -> bool {
    let reason = if has_new_source(plan, prior) {
        Some("The file's URL, checksum or compression changes.".into())
    } else if plan.planned().get(DownloadFile::OVERWRITE) == Some(true) {
        new_size(prior, proxmox, cx).await
    } else {
        None
    };
    let Some(reason) = reason else { return false };
    let summary =
        format!("Applying this plan downloads {} again", prior.id.as_deref().unwrap_or_default());
    let detail = format!("{reason} Disks that were created from the file are not changed.");
    cx.report(Diagnostic::warning(summary, detail));
    plan.set_unknown(DownloadFile::SIZE);
    true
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
            (Some(Some(algorithm)), Some(Some(sum))) if !sum.trim().is_empty() => {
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
            let detail = "An lzo file can be decompressed only if `content_type` is `iso`.";
            refuse(config.path(Self::DECOMPRESSION_ALGORITHM), detail);
        }
    }

    fn managed_upstream(&self, cx: &Context) -> Option<Self> {
        (self.url.is_some() && !cx.is_recorded()).then(|| self.clone())
    }

    async fn plan(plan: &mut Plan<Self>, proxmox: Option<&Proxmox>, cx: &Context) -> Result<()> {
        let source = plan.config().value(Self::URL).map(Into::into);
        if let Some(prior) = plan.prior().cloned() {
            let had = prior.place()?;
            let follows_url = !plan.config().is_set(Self::FILE_NAME)
                && prior.url.is_some()
                && plan.may_change(Self::URL);
            let mut wanted = None;
            if follows_url || plan.is_replacement() {
                wanted = planned_place(plan, proxmox, cx).await.and_then(Result::ok);
            }
            if follows_url && wanted.as_ref() != Some(&had) {
                plan.replace(Self::URL);
            }
            if !plan.is_replacement() {
                wanted = plan_again(plan, &prior, proxmox, cx).await.then(|| had.clone());
            }
            if let Some(proxmox) = proxmox.filter(|_| wanted.is_some()) {
                proxmox.require_reachable().await?;
            }
            return claim(plan, [Some(had), wanted], source, proxmox, cx).await;
        }
        if let Some(proxmox) = proxmox {
            proxmox.require_reachable().await?;
        }
        let wanted = planned_place(plan, proxmox, cx).await;
        claim(plan, [None, wanted.clone().and_then(Result::ok)], source, proxmox, cx).await?;
        if let Some(wanted) = wanted {
            let file = wanted.map_err(|why| Diagnostic::invalid(why).at(Self::FILE_NAME))?.file;
            let name = plan.config().value(Self::FILE_NAME);
            plan.set(Self::FILE_NAME, &name.or(Some(file.parts().1.into())));
            plan.set(Self::ID, &Some(file.to_string()));
        }
        Ok(())
    }

    async fn plan_destroy(&self, proxmox: &Proxmox, cx: &Context) -> Result<()> {
        claim_deletion(self.place()?, proxmox, cx)
    }

    async fn create(mut self, proxmox: &Proxmox, cx: &Context) -> Result<Self> {
        let file = self.target(Some(proxmox), cx).await.map_err(Diagnostic::invalid)?;
        let (summary, node) = (format!("Cannot download {file}"), self.node_name.clone());
        let mut history = lock_file(&node, &file, proxmox, cx).await.explain(&summary)?;
        let deadline = cx.deadline(Duration::from_secs(self.upload_timeout));
        if proxmox.cluster.find_file(&node, &file, &deadline).await.explain(&summary)?.is_some() {
            if !self.overwrite_unmanaged && *history != History::Released {
                let advice = format!(
                    "Import the file as `{node}/{file}`, or set \
                     `overwrite_unmanaged = true` to replace it."
                );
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
        let transferred = self.transfer(&file, proxmox, &deadline).await;
        if transferred
            .as_ref()
            .is_err_and(|error| matches!(error.kind, Kind::Invalid | Kind::Refused | Kind::Denied))
        {
            cx.discard_checkpoint();
        }
        transferred.explain(&summary)?;
        *history = History::Stored;
        self.record(&file, proxmox, &deadline, cx).await.explain(summary)?;
        Ok(self)
    }

    async fn read(self, proxmox: &Proxmox, cx: &Context) -> Result<Option<Self>> {
        if self.url.is_some() && cx.recall::<(u64, Option<u64>)>(SIZES).is_none() {
            // bpg's provider undoes no compression that it was not told of.
            let is_as_published = cx.is_upstream_state() && self.decompression_algorithm.is_none();
            self.remember_sizes(is_as_published, proxmox, cx).await;
        }
        let label = self.id.clone().unwrap_or_default();
        let file: VolumeId = label.parse().map_err(Diagnostic::invalid)?;
        let read = async {
            let found = proxmox.cluster.client.find_file(&self.node_name, &file).await?;
            let found = found.inspect(|found| Stamp::adopt(found, cx));
            Ok(found.map(|found| Self { size: Some(found.size), ..self.clone() }))
        };
        proxmox.refresh(self.clone(), &label, cx, read).await
    }

    async fn update(mut self, _: Self, proxmox: &Proxmox, cx: &Context) -> Result<Self> {
        // The plan leaves the size open only for a new download.
        if self.size.is_some() {
            return Ok(self);
        }
        let Place { node, file } = self.place()?;
        let summary = format!("Cannot download {file}");
        let mut history = lock_file(&node, &file, proxmox, cx).await.explain(&summary)?;
        let deadline = cx.deadline(Duration::from_secs(self.upload_timeout));
        // An upload takes the old file's place once it is whole, but the node never overwrites.
        if self.own_decompression().is_none() {
            let answer = self.published_size(Some(proxmox), cx).await.explain(&summary);
            answer.map_err(|error| {
                error.advise("The old file was kept. To delete it and try anyway, use `-replace`.")
            })?;
            proxmox.cluster.delete_file(&node, &file, &deadline).await.explain(&summary)?;
        }
        self.transfer(&file, proxmox, &deadline).await.explain(&summary)?;
        *history = History::Stored;
        self.record(&file, proxmox, &deadline, cx).await.explain(summary)?;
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
