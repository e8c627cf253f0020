use regex::Regex;
use serde_json::json;
use slipway_api::Result;
use slipway_openstack::Collection;
use slipway_openstack_server::entries::extended;
use slipway_openstack_server::lookup::the_one;
use slipway_plugin::{Parsed, Set, async_trait};

use super::{Lookup, described, has_tags, lookup, matching};
use crate::fields::{Map, Mirror, mirror, text};
use crate::image::{VISIBILITIES, properties};
use crate::operation::Op;

const OF: Collection = Collection::IMAGES;

lookup! {
    /// Finds an active image. Exactly one image must match all the arguments that are set, unless
    /// `most_recent` is true. Arguments that describe the image and are not set are filled in from
    /// the result.
    pub(crate) struct Image {
        /// The image's exact name. Without it, any name matches.
        #[tf(optional, computed)]
        name: Option<String>,
        /// A regular expression that the image's name must match.
        name_regex: Option<Parsed<Regex>>,
        /// Whether to take the newest image when several match. Otherwise the read fails in that
        /// case.
        #[tf(default = false)]
        most_recent: bool,
        /// The order in which Glance lists the images, as `KEY:DIRECTION`. It matters only with
        /// `most_recent`, to decide between images of the same age.
        #[tf(default = "name:asc")]
        sort: String,
        /// The image's visibility. Without it, any image that Glance lists for the project matches.
        #[tf(optional, computed, one_of = VISIBILITIES)]
        visibility: Option<String>,
        /// For a shared image, how this project has responded to the offer. Without it, Glance
        /// lists only the shared images that were accepted.
        #[tf(one_of = &["accepted", "pending", "rejected", "all"])]
        member_status: Option<String>,
        /// The ID of the project that owns the image. Without it, any owner matches.
        #[tf(optional, computed)]
        owner: Option<String>,
        /// Whether to search the hidden images instead of the visible ones.
        #[tf(default = false)]
        hidden: bool,
        /// The minimum size of the image's data, in bytes.
        size_min: Option<u64>,
        /// The maximum size of the image's data, in bytes.
        size_max: Option<u64>,
        /// One tag that the image must have.
        tag: Option<String>,
        /// Tags that the image must all have. Without it, any tags match.
        #[tf(optional, computed)]
        tags: Option<Set<String>>,
        /// Properties that the image must all have. Without it, any properties match.
        #[tf(optional, computed)]
        properties: Option<Map>,
        /// The image's container format, such as `bare`. Without it, any format matches.
        #[tf(optional, computed)]
        container_format: Option<String>,
        /// The image's disk format, such as `qcow2`. Without it, any format matches.
        #[tf(optional, computed)]
        disk_format: Option<String>,
        /// The minimum disk size that a server needs to boot the image, in GiB.
        #[tf(computed)]
        min_disk_gb: Option<u32>,
        /// The minimum memory that a server needs to boot the image, in MiB.
        #[tf(computed)]
        min_ram_mb: Option<u32>,
        /// Whether Glance refuses to delete the image.
        #[tf(computed)]
        protected: Option<bool>,
        /// The MD5 checksum of the image's data.
        #[tf(computed)]
        checksum: Option<String>,
        /// The size of the image's data, in bytes.
        #[tf(computed)]
        size_bytes: Option<u64>,
        /// The `metadata` field that some clouds add to an image. Most users want `properties`
        /// instead.
        #[tf(computed)]
        metadata: Option<Map>,
        /// The time when the image was created.
        #[tf(computed)]
        created_at: Option<String>,
        /// The time when the image was last changed.
        #[tf(computed)]
        updated_at: Option<String>,
        /// The URL path of the image's data in Glance's API.
        #[tf(computed)]
        file: Option<String>,
        /// The URL path of the image's JSON schema in Glance's API.
        #[tf(computed)]
        schema: Option<String>,
    }
}

mirror! {
    Image: name, visibility, owner, tags, container_format, disk_format, min_disk_gb as "min_disk",
    min_ram_mb as "min_ram", protected, checksum, size_bytes as "size", metadata, created_at, updated_at, file, schema
}

#[async_trait]
impl Lookup for Image {
    const KIND: &'static str = "image";

    async fn find(&mut self, op: &Op<'_>) -> Result<String> {
        let mut wanted = extended(self.mirrored(), &self.properties.clone().unwrap_or_default());
        (wanted["status"], wanted["tags"]) = ("active".into(), json!(null));
        let number = |limit: Option<u64>| {
            limit.filter(|it| *it > 0).map(|it| it.to_string()).unwrap_or_default()
        };
        // Glance's own pages hold 25.
        let listing = (OF.all().filter("limit", 200).filter("sort", &self.sort))
            .filter("member_status", text(&self.member_status))
            .filter("os_hidden", if self.hidden { "true" } else { "" })
            .filter("tag", text(&self.tag))
            .filter("size_min", number(self.size_min))
            .filter("size_max", number(self.size_max));
        let mut found =
            matching(OF, listing, &wanted, &["name", "status", "visibility", "owner"], op).await?;
        found.retain(|it| {
            has_tags(it, &self.tags)
                && self.name_regex.iter().all(|regex| regex.is_match(it.text("name")))
        });
        if self.most_recent {
            found = found
                .into_iter()
                .max_by_key(|it| it.field::<String>("created_at"))
                .into_iter()
                .collect();
        }
        wanted["name_regex"] = self.name_regex.as_ref().map(ToString::to_string).into();
        let image = the_one(found, &described(Self::KIND, &wanted))?;
        self.reflect(&image);
        self.properties = Some(properties(&image));
        Ok(image.field("id"))
    }
}
