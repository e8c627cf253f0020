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

/// Uploads a file to a Proxmox storage, from the machine that runs Terraform, from a URL, or from
/// inline text. An image whose name ends in `.xz`, `.zst`, `.gz` or `.bz2` is decompressed before
/// the upload. Destroying the resource deletes the file, unless the file has changed since it was
/// uploaded.
///
/// The Proxmox API accepts no uploads of snippets or backups, so those need SSH access to the node.
/// To pass cloud-init data without SSH, use a VM's `initialization.user_data`. Import a file as
/// `pve01/local:snippets/name.yaml`.
#[derive(Model, Clone)]
pub(crate) struct File {
    /// The name of the Proxmox node that stores the file.
    #[tf(replace)]
    node_name: String,
    /// The name of the storage that holds the file.
    #[tf(replace)]
    datastore_id: String,
    /// The Proxmox content type of the file. Defaults to the type that the file name's extension
    /// implies, such as `iso` for `.img` and `snippets` for `.yaml`.
    #[tf(optional, computed, replace, one_of = &["iso", "import", "vztmpl", "snippets", "backup"])]
    content_type: Option<String>,
    /// A local file or a URL to upload. Set either this block or `source_raw`.
    #[tf(block, unrecorded, replace)]
    source_file: Option<SourceFile>,
    /// Inline text to upload. Set either this block or `source_file`.
    #[tf(block, unrecorded, replace)]
    source_raw: Option<SourceRaw>,
    /// The file's permissions in octal, such as `0700`. They apply only to snippets and backups,
    /// which are uploaded over SSH. Defaults to `0600`.
    #[tf(unrecorded, replace, check = |mode: String| parse_mode(&mode).map(drop))]
    file_mode: Option<String>,
    /// Whether to overwrite an existing file of the same name when the resource is created. If
    /// `false`, such a file makes the apply fail. A change is only recorded, and does not upload
    /// the file again.
    #[tf(unrecorded, default = true)]
    overwrite: bool,
    /// How a snippet or backup is uploaded over SSH: `stream` writes it through a shell as root,
    /// and `sftp` writes it as the SSH user. A change is only recorded, and does not upload the
    /// file again.
    #[tf(unrecorded, default = "stream", one_of = &["stream", "sftp"])]
    upload_mode: String,
    /// How long the whole transfer may take, in seconds. A change is only recorded, and does not
    /// upload the file again.
    #[tf(unrecorded, default = 1800)]
    timeout_upload: u64,
    /// The file's ID, such as `local:snippets/user.yaml`. It is known at plan time.
    #[tf(computed)]
    id: Option<String>,
    /// The name of the file on the storage.
    #[tf(computed)]
    file_name: Option<String>,
    /// The size of `source_file` when it was uploaded, in bytes. If the source's size changes, the
    /// next plan replaces the resource.
    #[tf(computed)]
    file_size: Option<u64>,
    /// The modification time of `source_file` when it was uploaded. If the source's modification
    /// time changes, the next plan replaces the resource.
    #[tf(computed)]
    file_modification_date: Option<String>,
    /// The ETag of `source_file` when it was uploaded. If the source's ETag changes, the next plan
    /// replaces the resource.
    #[tf(computed)]
    file_tag: Option<String>,
}

#[derive(Model, Clone)]
struct SourceFile {
    /// The path of a file on the machine that runs Terraform, or an `http://` or `https://` URL.
    path: String,
    /// The name under which the file is stored. Defaults to the last part of `path`.
    #[tf(default = "")]
    file_name: String,
    /// The expected SHA-256 checksum of the source, before decompression, in hex. Without it, the
    /// source is not verified.
    #[tf(default = "", check = sha256)]
    checksum: String,
    /// Whether to skip verifying the TLS certificate when `path` is a URL.
    #[tf(default = false)]
    insecure: bool,
    /// The oldest TLS version to accept when `path` is a URL. Versions older than 1.2 are never
    /// accepted. Defaults to `1.3`.
    #[tf(default = "", one_of = &["", "1.0", "1.1", "1.2", "1.3"])]
    min_tls: String,
    /// Accepted for compatibility with bpg's provider. Leave it unset: Slipway detects a changed
    /// source by itself. Setting it uploads the file one more time.
    #[tf(default = false)]
    changed: bool,
}

#[derive(Model, Clone)]
struct SourceRaw {
    /// The content of the file.
    data: SecretString,
    /// The name under which the file is stored.
    file_name: String,
    /// The size, in bytes, to which the content is padded with spaces. 0 adds no padding.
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
            Error::refused(format!(
                "the content has {} bytes, which is more than `resize`",
                data.len()
            ))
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
        None => Err(format!(
            "The content type cannot be inferred from the name {name:?}. Set `content_type`."
        )),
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
            let usable = storages.iter().filter(|s| s.allows(content)).map(|s| s.storage.as_str());
            return Err(Error::refused(format!(
                "node {} has no storage {} that allows the content type `{content}`. Storages \
                 that allow it: {}",
                self.node_name,
                file.storage,
                slipway_proxmox_vm::list_names(usable)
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
            cx.report(Diagnostic::invalid(
                "Set exactly one of the blocks `source_file` and `source_raw`.",
            ));
        }
        for source in config.nested(Self::SOURCE_FILE) {
            if source.get(SourceFile::CHANGED) == Some(true) {
                let detail = "The provider detects a changed source by itself. Remove `changed`. \
                     To force a new upload, use `-replace`.";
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
            let detail = format!(
                "Files of type `{content}` are uploaded through the API, which \
                 sets their mode. Remove `file_mode`."
            );
            cx.report(Diagnostic::warning("`file_mode` has no effect", detail).at(Self::FILE_MODE));
        }
        let Some(proxmox) = proxmox else { return Ok(()) };
        if needs_ssh(content) && !proxmox.cluster.has_ssh() {
            let detail = format!(
                "The Proxmox API does not accept uploads of type `{content}`, \
                 and the provider has no SSH user."
            );
            return Err(Diagnostic::error(format!("{file} needs SSH"), detail).advise(
                "Set `ssh.username` in the provider block. To do without SSH, you can pass \
                 cloud-init data inline instead, in a VM's `initialization.user_data`, \
                 `network_data` and `meta_data`.",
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
            let advice = format!(
                "Import the file as `{node}/{file}`, or set `overwrite = true` to replace it."
            );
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
