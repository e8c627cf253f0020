//! Glance's images.

mod checksum;
mod data;
mod lifecycle;

use slipway_openstack::{Collection, Object};
use slipway_openstack_server::mark;
use slipway_plugin::Set;

use super::fields::{Map, NO_SET, mirror};
use super::managed::resource;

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
    pub(crate) struct Image {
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
        #[tf(default = "", unrecorded, check = checksum::check)]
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
