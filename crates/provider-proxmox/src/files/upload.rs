use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use slipway_api::{Error, Kind};
use slipway_images::{Checksum, Fetch, Source, Transport};
use slipway_plugin::{Context, Diagnostic, Model, Partial, Plan, Resource, Result, async_trait};
use slipway_proxmox::{Upload, VolumeId};
use slipway_wait::Deadline;

use super::claims::{Place, claim, claim_deletion};
use super::locks::{History, lock_file};
use super::naming::{ENDINGS, compression_of, file_id};
use super::source::{Fingerprint, PROBE_LIMIT, from_source};
use super::stamp::Stamp;
use super::stored;
use crate::explain::Explain;
use crate::provider::Proxmox;

/// A file that the provider uploads: from this machine, from a URL, or from text. An image that
/// ends in `.xz`, `.zst`, `.gz` or `.bz2` is decompressed on the way. Snippets and backups need
/// SSH to the node; for cloud-init data, a VM's `initialization.user_data` does not.
///
/// Import it as `pve01/local:snippets/name.yaml`.
#[derive(Model, Clone)]
pub(crate) struct File {
    /// The node.
    #[tf(replace)]
    node_name: String,
    /// The storage.
    #[tf(replace)]
    datastore_id: String,
    /// What the file is. Unless set, it follows from the end of the name.
    #[tf(optional, computed, replace, one_of = &["iso", "import", "vztmpl", "snippets", "backup"])]
    content_type: Option<String>,
    /// A file or a URL to upload.
    #[tf(block, unrecorded, replace)]
    source_file: Option<SourceFile>,
    /// Text to upload.
    #[tf(block, unrecorded, replace)]
    source_raw: Option<SourceRaw>,
    /// The mode in octal, such as `0700`, for a file that goes over SSH; `0600` unless set.
    #[tf(unrecorded, replace, check = |mode: String| parse_mode(&mode).map(drop))]
    file_mode: Option<String>,
    /// Whether a file that already has this name is replaced, instead of being an error.
    #[tf(unrecorded, default = true)]
    overwrite: bool,
    /// How a file goes over SSH: through a shell, as root, or by SFTP, as the SSH user.
    #[tf(unrecorded, default = "stream", one_of = &["stream", "sftp"])]
    upload_mode: String,
    /// Seconds that the whole transfer may take.
    #[tf(unrecorded, default = 1800)]
    timeout_upload: u64,
    /// The file's ID, such as `local:snippets/user.yaml`. It is known at plan time.
    #[tf(computed)]
    id: Option<String>,
    /// The name on the storage.
    #[tf(computed)]
    file_name: Option<String>,
    /// The size of `source_file` at the upload. A change to it uploads the file again.
    #[tf(computed)]
    file_size: Option<u64>,
    /// When `source_file` was last modified, as of the upload. A change uploads the file again.
    #[tf(computed)]
    file_modification_date: Option<String>,
    /// The ETag of `source_file` at the upload. A change uploads the file again.
    #[tf(computed)]
    file_tag: Option<String>,
}

#[derive(Model, Clone)]
struct SourceFile {
    /// A path on this machine, or a URL.
    path: String,
    /// The name to store it under, instead of its own.
    #[tf(default = "")]
    file_name: String,
    /// Its SHA-256, before decompression.
    #[tf(default = "", check = sha256)]
    checksum: String,
    /// Accepts any certificate at the URL.
    #[tf(default = false)]
    insecure: bool,
    /// The oldest TLS to accept at the URL: 1.3 if empty, and never less than 1.2.
    #[tf(default = "", one_of = &["", "1.0", "1.1", "1.2", "1.3"])]
    min_tls: String,
    /// bpg's provider keeps a note of its own here. Setting it uploads the file once more.
    #[tf(default = false)]
    changed: bool,
}

#[derive(Model, Clone)]
struct SourceRaw {
    /// The content.
    data: SecretString,
    /// The name to store it under.
    file_name: String,
    /// Pads the content with spaces to this many bytes; 0 for no padding.
    #[tf(default = 0, range = 0..=1 << 30)]
    resize: u32,
}

fn sha256(sum: String) -> Result<(), String> {
    if sum.is_empty() {
        Ok(())
    } else {
        Checksum::new("sha256", &sum).map(drop).map_err(|cause| format!("{cause}."))
    }
}

fn parse_mode(text: &str) -> Result<u32, String> {
    let mode = u32::from_str_radix(text, 8).ok().filter(|mode| *mode <= 0o7777);
    mode.ok_or_else(|| format!("{text:?} is not an octal mode such as \"0700\"."))
}

fn needs_ssh(content: &str) -> bool {
    ENDINGS.iter().all(|(kind, _)| *kind != content)
}

impl SourceFile {
    fn source(&self) -> Result<Source, String> {
        self.path.parse().map_err(|cause| format!("{cause}"))
    }

    fn transport(&self) -> Transport {
        Transport {
            insecure: self.insecure,
            tls13_only: matches!(self.min_tls.as_str(), "" | "1.3"),
        }
    }

    async fn fingerprint(&self, cx: &Context) -> Option<Fingerprint> {
        let (source, deadline) = (self.source().ok()?, cx.deadline(PROBE_LIMIT));
        let probe = slipway_images::probe(&source, &self.transport(), &deadline).await.ok()?;
        Some(Fingerprint::new(&source, probe))
    }
}

impl SourceRaw {
    fn padded(&self) -> slipway_api::Result<String> {
        let data = self.data.expose_secret();
        let padding =
            (self.resize as usize).checked_sub(data.len()).or((self.resize == 0).then_some(0));
        let padding = padding.ok_or_else(|| {
            Error::refused(format!("its {} bytes do not fit in `resize`", data.len()))
        })?;
        Ok(format!("{data}{}", " ".repeat(padding)))
    }
}

fn implied_content(name: &str) -> Option<&'static str> {
    let name = name.to_lowercase();
    let fits = |(kind, endings): &&(&str, &[&str])| {
        endings.iter().any(|end| compression_of(&name, kind).1.ends_with(end))
    };
    let is_snippet = [".yaml", ".yml"].iter().any(|end| name.ends_with(end));
    ENDINGS.iter().find(fits).map(|(kind, _)| *kind).or(is_snippet.then_some("snippets"))
}

/// The name that `source_file` has where it lies, if that is known.
fn original_name(source: &Partial<'_, SourceFile>) -> Option<String> {
    Some(source.get(SourceFile::PATH)?.parse::<Source>().ok()?.file_name().unwrap_or_default())
}

fn source_name(file: &Partial<'_, File>) -> Option<String> {
    if let Some(raw) = file.nested(File::SOURCE_RAW).first() {
        return raw.get(SourceRaw::FILE_NAME);
    }
    let source = file.nested(File::SOURCE_FILE).pop()?;
    match source.get(SourceFile::FILE_NAME)? {
        name if name.is_empty() => original_name(&source),
        name => Some(name),
    }
}

/// The text, path or URL, if it is known.
fn source_of(file: &Partial<'_, File>) -> Option<SecretString> {
    match file.nested(File::SOURCE_RAW).first() {
        Some(raw) => raw.get(SourceRaw::DATA),
        None => file.nested(File::SOURCE_FILE).pop()?.get(SourceFile::PATH).map(Into::into),
    }
}

/// Where the file goes. It depends on no content, so it is known even while that is not.
fn planned_file(plan: &Plan<File>) -> Option<Result<VolumeId, String>> {
    let (storage, name) = (plan.config().get(File::DATASTORE_ID)?, source_name(&plan.planned())?);
    let given = plan.config().get(File::CONTENT_TYPE)?;
    let mut content = given.as_deref().or(implied_content(&name));
    if let (None, Some(source)) = (content, plan.planned().nested(File::SOURCE_FILE).first()) {
        content = implied_content(&original_name(source)?);
    }
    Some(match content {
        Some(content) => file_id(&storage, content, compression_of(&name, content).1),
        None => Err(format!("The name {name:?} does not say what it is. Set `content_type`.")),
    })
}

impl File {
    fn place(&self) -> Result<Place> {
        Place::new(&self.node_name, self.id.as_deref())
    }

    fn fingerprint(&self) -> Fingerprint {
        Fingerprint {
            size: self.file_size.filter(|size| *size > 0),
            modified: self.file_modification_date.clone().unwrap_or_default(),
            tag: self.file_tag.clone().unwrap_or_default(),
        }
    }

    fn record(&mut self, Fingerprint { size, modified, tag }: Fingerprint) {
        (self.file_size, self.file_modification_date, self.file_tag) =
            (size, Some(modified), Some(tag));
    }

    /// bpg's provider uploads nothing for a new date, such as a fresh checkout gives.
    async fn take_over_source(&mut self, cx: &Context) {
        if let Some(source) = &self.source_file
            && let Some(now) = source.fingerprint(cx).await
            && self.file_size == now.size
        {
            self.record(now);
        }
    }

    async fn transfer(
        &self,
        file: &VolumeId,
        proxmox: &Proxmox,
        deadline: &Deadline,
    ) -> slipway_api::Result<()> {
        let content = file.parts().0;
        let (image, text);
        let what = if let Some(from) = &self.source_file {
            let source = from.source().map_err(Error::refused)?;
            let request = Fetch {
                compression: compression_of(&source.file_name().unwrap_or_default(), content).0,
                source,
                checksum: Checksum::new("sha256", &from.checksum).ok(),
                transport: from.transport(),
                temp_dir: proxmox.cluster.temp_dir.clone(),
            };
            image = slipway_images::fetch(request, deadline).await.map_err(from_source)?;
            Upload::File { path: image.path(), sha256: image.sha256() }
        } else {
            text = self.source_raw.as_ref().map_or(Ok(String::new()), SourceRaw::padded)?;
            Upload::Bytes(text.as_bytes())
        };
        if !needs_ssh(content) {
            return proxmox.cluster.upload_file(&self.node_name, file, what, deadline).await;
        }

        let storages = proxmox.cluster.client.storages(&self.node_name, None).await?;
        if !storages.iter().any(|s| s.storage == file.storage && s.allows(content)) {
            return Err(Error::refused(format!(
                "{} has no storage {} that allows `{content}`",
                self.node_name, file.storage
            )));
        }
        let mode =
            parse_mode(self.file_mode.as_deref().unwrap_or("600")).map_err(Error::refused)?;
        let mut host = proxmox.cluster.shell_on(&self.node_name, deadline).await?;
        host.write(file, what, mode, self.upload_mode == "sftp", deadline).await
    }
}

#[async_trait]
impl Resource for File {
    type Provider = Proxmox;
    const SDK: slipway_plugin::Sdk = slipway_plugin::Sdk::Legacy;

    fn validate(config: &Partial<'_, Self>, cx: &Context) {
        let count = config.nested(Self::SOURCE_FILE).len() + config.nested(Self::SOURCE_RAW).len();
        if count == 2 || !(config.is_set(Self::SOURCE_FILE) || config.is_set(Self::SOURCE_RAW)) {
            cx.report(Diagnostic::invalid("Give either a `source_file` or a `source_raw` block."));
        }
        for source in config.nested(Self::SOURCE_FILE) {
            if source.get(SourceFile::CHANGED) == Some(true) {
                let detail =
                    "A changed source is noticed by itself. To upload again, use `-replace`.";
                let warning = Diagnostic::warning("`changed` is not needed", detail);
                cx.report(warning.at(source.path(SourceFile::CHANGED)));
            }
        }
    }

    fn managed_upstream(&self, cx: &Context) -> Option<Self> {
        let is_imported = self.source_file.is_none() && self.source_raw.is_none();
        (!is_imported && !cx.is_recorded()).then(|| self.clone())
    }

    async fn plan(plan: &mut Plan<Self>, proxmox: Option<&Proxmox>, cx: &Context) -> Result<()> {
        if let Some(prior) = plan.prior().cloned()
            && let Some(source) = prior.source_file.as_ref().filter(|_| !plan.is_replacement())
            && source
                .fingerprint(cx)
                .await
                .is_some_and(|now| now.differs_from(&prior.fingerprint()))
        {
            plan.set_unknown(Self::FILE_SIZE);
            plan.replace(Self::FILE_SIZE);
        }
        let had = plan.prior().map(Self::place).transpose()?;
        let had_mode =
            plan.prior().and_then(|it| it.file_mode.as_deref()).is_some_and(|it| !it.is_empty());
        if had_mode
            && !plan.config().is_set(Self::FILE_MODE)
            && had.as_ref().is_some_and(|had| needs_ssh(had.file.parts().0))
        {
            plan.replace(Self::FILE_MODE);
        }
        let file = planned_file(plan).filter(|_| had.is_none() || plan.is_replacement());
        let wanted = plan.config().get(Self::NODE_NAME).zip(file.clone().and_then(Result::ok));
        let places = [had, wanted.map(|(node, file)| Place { node, file })];
        let source = source_of(&plan.config());
        claim(plan, places, source, proxmox, cx).await?;

        let Some(file) = file.filter(|_| plan.prior().is_none()) else { return Ok(()) };
        let file = file.map_err(Diagnostic::invalid)?;
        let (content, name) = file.parts();
        plan.set(Self::CONTENT_TYPE, &Some(content.into()));
        plan.set(Self::FILE_NAME, &Some(name.into()));
        plan.set(Self::ID, &Some(file.to_string()));
        if !needs_ssh(content) && plan.config().is_set(Self::FILE_MODE) {
            let detail = format!("The API sets the mode of `{content}` files itself.");
            cx.report(Diagnostic::warning("`file_mode` has no effect", detail).at(Self::FILE_MODE));
        }
        let Some(proxmox) = proxmox else { return Ok(()) };
        if needs_ssh(content) && !proxmox.cluster.has_ssh() {
            let detail = format!("The Proxmox API takes no uploads of type `{content}`.");
            return Err(Diagnostic::error(format!("{file} needs SSH"), detail).advise(
                "With a token alone, give cloud-init data inline, as a VM's `initialization.user_data`, \
                 `network_data` and `meta_data`. Or set the provider's `ssh.username`.",
            ));
        }
        proxmox.require_reachable().await
    }

    async fn plan_destroy(&self, proxmox: &Proxmox, cx: &Context) -> Result<()> {
        claim_deletion(self.place()?, proxmox, cx)
    }

    async fn create(mut self, proxmox: &Proxmox, cx: &Context) -> Result<Self> {
        // The plan is made again just before the apply, with everything known.
        let Place { node, file } = self.place()?;
        let summary = format!("Cannot upload {file}");
        let mut history = lock_file(&node, &file, proxmox, cx).await.explain(&summary)?;
        let deadline = cx.deadline(Duration::from_secs(self.timeout_upload));
        let find = || proxmox.cluster.find_file(&node, &file, &deadline);
        let exists = find().await.explain(&summary)?.is_some();
        if exists && !self.overwrite && *history != History::Released {
            let advice = format!("Import it as `{node}/{file}`, or set `overwrite`.");
            return Err(Diagnostic::error(summary, "A file of that name exists.").advise(advice));
        }
        // A replacement starts with the private state of what it replaces.
        Stamp::remember(None, cx);
        if let Some(source) = &self.source_file {
            let fingerprint = source.fingerprint(cx).await.unwrap_or_default();
            self.record(fingerprint);
        }
        let transferred = self.transfer(&file, proxmox, &deadline).await;
        // A file that was there before is not ours to delete unless we have replaced it.
        if !exists
            && transferred
                .as_ref()
                .is_err_and(|error| error.is_outage() || error.kind == Kind::Cancelled)
        {
            cx.checkpoint(&self);
        }
        transferred.explain(&summary)?;
        *history = History::Stored;
        cx.checkpoint(&self);
        Stamp::remember(find().await.explain(summary)?.as_ref(), cx);
        Ok(self)
    }

    async fn read(mut self, proxmox: &Proxmox, cx: &Context) -> Result<Option<Self>> {
        if cx.is_upstream_state() && Stamp::recall(cx).is_none() {
            self.take_over_source(cx).await;
        }
        let label = self.id.clone().unwrap_or_default();
        let file: VolumeId = label.parse().map_err(Diagnostic::invalid)?;
        let read = async {
            let found = proxmox.cluster.client.find_file(&self.node_name, &file).await?;
            Ok(found.inspect(|found| Stamp::adopt(found, cx)).map(|_| self.clone()))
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
            Self::CONTENT_TYPE.encode(&Some(file.parts().0.into())),
            Self::FILE_NAME.encode(&Some(file.parts().1.into())),
            Self::ID.encode(&Some(found.volid)),
        ])
    }
}
