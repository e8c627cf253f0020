//! Glance's images.

mod data;

use serde_json::{Value as Json, json};
use slipway_api::Result;
use slipway_openstack::{Collection, Object};
use slipway_plugin::{Context, Diagnostic, Intent, Partial, Set, async_trait};

use super::fields::{
    Map, Mirror, NO_SET, changes, exclusive, extended, is_filled, mirror, text, without_empty,
};
use super::managed::{Managed, Placed, resource};
use super::mark::{self, Mark};
use super::operation::Op;
use super::shared_map;

const OF: Collection = Collection::IMAGES;
const CONTAINERS: &[&str] = &["bare", "ovf", "aki", "ari", "ami", "ova", "docker", "compressed"];
const DISKS: &[&str] =
    &["raw", "vhd", "vhdx", "vmdk", "vdi", "iso", "ploop", "qcow2", "aki", "ari", "ami"];
pub const VISIBILITIES: &[&str] = &["public", "private", "shared", "community"];
/// Glance keeps an image's properties beside these.
const FIELDS: &str = "id name status tags container_format disk_format min_disk min_ram owner protected \
    visibility os_hidden checksum size virtual_size created_at updated_at file schema self";

resource! {
    /// An image, from a file or a URL.
    pub struct Image {
        /// A name.
        name: String,
        /// The container's format, usually `bare`.
        #[tf(replace, one_of = CONTAINERS)]
        container_format: String,
        /// The disk's format, after any decompression.
        #[tf(replace, one_of = DISKS)]
        disk_format: String,
        /// The ID that it is to have.
        #[tf(optional, computed, replace)]
        image_id: Option<String>,
        /// A file to upload.
        #[tf(default = "", replace, unrecorded)]
        local_file_path: String,
        /// A URL to download from.
        #[tf(default = "", replace, unrecorded)]
        image_source_url: String,
        /// A user for that URL.
        #[tf(default = "", unrecorded)]
        image_source_username: String,
        /// That user's password.
        #[tf(default = "", sensitive, unrecorded)]
        image_source_password: String,
        /// The digest of the source as it is published, such as `sha256:HEX`. It is checked before the upload.
        #[tf(default = "", unrecorded, check = data::check_digest)]
        image_source_checksum: String,
        /// Where a download lies until it is uploaded. By default `~/.terraform/image_cache`.
        #[tf(optional, computed, unrecorded)]
        image_cache_path: Option<String>,
        /// Unpack gzip, bzip2, xz or zstd before the upload.
        #[tf(default = false, replace, unrecorded)]
        decompress: bool,
        /// Have Glance download the URL itself.
        #[tf(default = false, unrecorded)]
        web_download: bool,
        /// Compare Glance's digest with the file after the upload. By default, true.
        #[tf(unrecorded)]
        verify_checksum: Option<bool>,
        /// The smallest disk that it boots on, in GiB.
        #[tf(default = 0)]
        min_disk_gb: u32,
        /// The least memory that it boots with, in MiB.
        #[tf(default = 0)]
        min_ram_mb: u32,
        /// Whether Glance refuses to delete it.
        #[tf(default = false)]
        protected: bool,
        /// Whether lists leave it out.
        #[tf(default = false)]
        hidden: bool,
        /// Who may use it.
        #[tf(default = "private", one_of = VISIBILITIES)]
        visibility: String,
        /// Tags.
        #[tf(default = NO_SET)]
        tags: Set<String>,
        /// Keys and values, such as `hw_qemu_guest_agent`. Those that others add are shown, and left alone.
        #[tf(optional, computed)]
        properties: Option<Map>,
        /// The MD5 of its data.
        #[tf(computed)]
        checksum: Option<String>,
        /// The size of its data.
        #[tf(computed)]
        size_bytes: Option<u64>,
        /// Such as `active`.
        #[tf(computed)]
        status: Option<String>,
        /// The project that owns it.
        #[tf(computed)]
        owner: Option<String>,
        /// The path of its data in Glance.
        #[tf(computed)]
        file: Option<String>,
        /// The path of its JSON schema in Glance.
        #[tf(computed)]
        schema: Option<String>,
        /// What some clouds attach under this name. See `properties`.
        #[tf(computed)]
        metadata: Option<Map>,
        /// When it was made.
        #[tf(computed)]
        created_at: Option<String>,
        /// When it was last changed.
        #[tf(computed, volatile)]
        updated_at: Option<String>,
    }
}

mirror! {
    Image: name, container_format, disk_format, min_disk_gb as "min_disk", min_ram_mb as "min_ram", protected,
    hidden as "os_hidden", visibility, tags, image_id as "id", checksum, size_bytes as "size", status, owner, file,
    schema, metadata, created_at, updated_at
}

pub fn properties(image: &Object) -> Map {
    let is_property =
        |key: &str| key != mark::KEY && !FIELDS.split_whitespace().any(|it| it == key);
    let entries = image.as_object().into_iter().flatten().filter(|(key, _)| is_property(key));
    entries.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
}

fn step(op: &str, key: &str, value: Json) -> Json {
    json!({"op": op, "path": format!("/{}", key.replace('~', "~0").replace('/', "~1")), "value": value})
}

impl Image {
    fn absorb(&mut self, actual: &Object) {
        self.reflect(actual);
        self.properties = Some(properties(actual));
    }

    fn editable(&self) -> Json {
        let all = self.mirrored();
        let names = ["name", "min_disk", "min_ram", "protected", "os_hidden", "visibility", "tags"];
        names.iter().map(|name| (*name, all[name].clone())).collect()
    }

    /// Glance refuses to remove a property twice, so each try starts from what is there.
    async fn patch(&self, set: Vec<Json>, removed: &[&str], op: &Op<'_>) -> Result<Object> {
        let actual = op.get(OF, self.id()).await?;
        let held: Vec<_> = removed.iter().filter(|key| actual.get(**key).is_some()).collect();
        let steps: Vec<_> =
            held.iter().map(|key| step("remove", key, Json::Null)).chain(set).collect();
        let request = OF.one(self.id()).patch(steps.clone().into());
        let Some(key) = held.first() else {
            return if steps.is_empty() { Ok(actual) } else { op.call(request).await };
        };
        match op
            .act(request, || async { Ok(op.get(OF, self.id()).await?.get(**key).is_none()) })
            .await?
        {
            Some(reply) => Ok(reply),
            None => op.get(OF, self.id()).await,
        }
    }
}

#[async_trait]
impl Managed for Image {
    const KIND: &'static str = "image";
    const MINUTES: u64 = 30;

    fn check(config: &Partial<'_, Self>, cx: &Context) {
        exclusive!(config, cx, Self::LOCAL_FILE_PATH, Self::IMAGE_SOURCE_URL);
        exclusive!(config, cx, Self::LOCAL_FILE_PATH, Self::WEB_DOWNLOAD);
        exclusive!(config, cx, Self::WEB_DOWNLOAD, Self::DECOMPRESS);
        exclusive!(config, cx, Self::WEB_DOWNLOAD, Self::VERIFY_CHECKSUM);
        exclusive!(config, cx, Self::WEB_DOWNLOAD, Self::IMAGE_SOURCE_CHECKSUM);
        exclusive!(config, cx, Self::WEB_DOWNLOAD, Self::IMAGE_SOURCE_PASSWORD);
    }

    async fn reinterpret(
        intent: &mut Intent<Self>,
        _: Option<&Op<'_>>,
        cx: &Context,
    ) -> Result<()> {
        match intent.prior().map(|prior| prior.properties.clone()) {
            Some(prior) => shared_map::leave_foreign_entries(intent, Self::PROPERTIES, &prior, cx),
            None => {
                let config = intent.config();
                let lacks = |key| config.get(key).is_some() && !is_filled(&config, key);
                if lacks(Self::LOCAL_FILE_PATH) && lacks(Self::IMAGE_SOURCE_URL) {
                    cx.report(Diagnostic::invalid("Set `local_file_path` or `image_source_url`."));
                }
            }
        }
        Ok(())
    }

    async fn make(&mut self, op: &Op<'_>) -> Result<()> {
        // First, so that a bad source leaves no empty image.
        let file = self.obtain(op).await?;
        let mark = Mark::new(&format!("/{}", mark::KEY));
        let mut fields = extended(self.editable(), &self.properties.clone().unwrap_or_default());
        fields[mark::KEY] = mark.text().into();
        fields["id"] = text(&self.image_id).into();
        fields["container_format"] = self.container_format.as_str().into();
        fields["disk_format"] = self.disk_format.as_str().into();
        fields["os_hidden"] = self.hidden.then_some(true).into();
        // Protected only at the end: a failed image must be deletable.
        fields["protected"] = Json::Null;
        let listing = OF
            .all()
            .filter("name", &self.name)
            .filter("os_hidden", if self.hidden { "true" } else { "" });
        let made =
            mark.create(OF, OF.create(without_empty(fields)), listing, &self.name, op).await?;
        self.exists_as(made.id(), op);

        let filled = self.fill(file, op).await;
        let protection =
            (self.protected && filled.is_ok()).then(|| step("replace", "protected", true.into()));
        let finished = self.patch(protection.into_iter().collect(), &[mark::KEY], op).await;
        filled?;
        self.absorb(&finished?);
        shared_map::note_own_entries(Self::PROPERTIES, op.cx);
        Ok(())
    }

    async fn refresh(&mut self, op: &Op<'_>) -> Result<bool> {
        Ok(op.find(OF, self.id()).await?.inspect(|actual| self.absorb(actual)).is_some())
    }

    async fn change(&mut self, prior: &Self, op: &Op<'_>) -> Result<()> {
        let (wanted, before) = (
            self.properties.clone().unwrap_or_default(),
            prior.properties.clone().unwrap_or_default(),
        );
        let (set, removed) = shared_map::difference(&wanted, &before);
        let fields = changes(self.editable(), &prior.editable()).unwrap_or_default();
        let fields = fields
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, it)| step("replace", key, it.clone()));
        let steps = fields
            .chain(set.iter().map(|(key, it)| step("add", key, it.as_str().into())))
            .collect();
        let actual = self
            .patch(steps, &removed.iter().map(|key| key.as_str()).collect::<Vec<_>>(), op)
            .await?;
        self.absorb(&actual);
        shared_map::note_own_entries(Self::PROPERTIES, op.cx);
        Ok(())
    }

    async fn remove(&self, op: &Op<'_>) -> Result<()> {
        op.release(OF.one(self.id()).delete()).await
    }

    async fn adopt(&mut self, op: &Op<'_>) -> Result<bool> {
        let exists = self.refresh(op).await?;
        if exists {
            self.patch(Vec::new(), &[mark::KEY], op).await?;
        }
        Ok(exists)
    }
}
