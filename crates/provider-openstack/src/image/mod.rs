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
    /// Manages a Glance image, whose data comes from a local file or a URL. A destroy deletes the
    /// image, and fails while `protected` is true.
    pub(crate) struct Image {
        /// The image's name.
        name: String,
        /// The image's container format, usually `bare`.
        #[tf(replace, one_of = CONTAINERS)]
        container_format: String,
        /// The format of the disk image, after any decompression.
        #[tf(replace, one_of = DISKS)]
        disk_format: String,
        /// The ID to give the image. Without it, Glance generates an ID.
        #[tf(optional, computed, replace)]
        image_id: Option<String>,
        /// The path of a local file to upload. Slipway does not notice when the file's content
        /// changes. Without it, `image_source_url` must be set.
        #[tf(default = "", replace, unrecorded)]
        local_file_path: String,
        /// An HTTP or HTTPS URL to download the image from. Without it, `local_file_path` must be
        /// set.
        #[tf(default = "", replace, unrecorded)]
        image_source_url: String,
        /// The user name for HTTP basic authentication at `image_source_url`. None by default. A
        /// change is only recorded, because the argument counts only at creation.
        #[tf(default = "", unrecorded)]
        image_source_username: String,
        /// The password for `image_source_username`. None by default. A change is only recorded,
        /// because the argument counts only at creation.
        #[tf(default = "", sensitive, unrecorded)]
        image_source_password: String,
        /// The checksum of the source file before any decompression, such as `sha256:HEX`. Slipway
        /// verifies it before the upload. Without it, the source is not verified. A change is only
        /// recorded, because the argument counts only at creation.
        #[tf(default = "", unrecorded, check = checksum::check)]
        image_source_checksum: String,
        /// The directory that holds a downloaded or decompressed file until it is uploaded.
        /// Defaults to `~/.terraform/image_cache`. A change is only recorded, because the argument
        /// counts only at creation.
        #[tf(optional, computed, unrecorded)]
        image_cache_path: Option<String>,
        /// Whether to decompress a gzip, bzip2, xz or zstd file before the upload.
        #[tf(default = false, replace, unrecorded)]
        decompress: bool,
        /// Whether Glance downloads `image_source_url` itself. Otherwise Slipway downloads the file
        /// and uploads it. A change is only recorded, because the argument counts only at creation.
        #[tf(default = false, unrecorded)]
        web_download: bool,
        /// Whether to compare Glance's checksum with the file's after the upload. Defaults to
        /// `true`, except with `web_download`. A change is only recorded, because the argument
        /// counts only at creation.
        #[tf(unrecorded)]
        verify_checksum: Option<bool>,
        /// The minimum disk size that a server needs to boot the image, in GiB.
        #[tf(default = 0)]
        min_disk_gb: u32,
        /// The minimum memory that a server needs to boot the image, in MiB.
        #[tf(default = 0)]
        min_ram_mb: u32,
        /// Whether Glance refuses to delete the image.
        #[tf(default = false)]
        protected: bool,
        /// Whether the image is left out of default image lists.
        #[tf(default = false)]
        hidden: bool,
        /// Which projects may see and use the image.
        #[tf(default = "private", one_of = VISIBILITIES)]
        visibility: String,
        /// The image's tags, none by default.
        #[tf(default = NO_SET)]
        tags: Set<String>,
        /// The image's properties, such as `hw_qemu_guest_agent`. Properties that the cloud or
        /// other tools add appear in the state, and are left alone. Without it, Slipway manages no
        /// properties.
        #[tf(optional, computed)]
        properties: Option<Map>,
        /// The MD5 checksum of the image's data.
        #[tf(computed)]
        checksum: Option<String>,
        /// The size of the image's data, in bytes.
        #[tf(computed)]
        size_bytes: Option<u64>,
        /// The image's status in Glance, such as `active`.
        #[tf(computed)]
        status: Option<String>,
        /// The ID of the project that owns the image.
        #[tf(computed)]
        owner: Option<String>,
        /// The URL path of the image's data in Glance's API.
        #[tf(computed)]
        file: Option<String>,
        /// The URL path of the image's JSON schema in Glance's API.
        #[tf(computed)]
        schema: Option<String>,
        /// The `metadata` field that some clouds add to an image. Most users want `properties`
        /// instead.
        #[tf(computed)]
        metadata: Option<Map>,
        /// The time when the image was created.
        #[tf(computed)]
        created_at: Option<String>,
        /// The time when the image was last changed.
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
