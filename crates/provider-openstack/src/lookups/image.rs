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
    /// The one active image that has all that is set.
    pub(crate) struct Image {
        /// Its name.
        #[tf(optional, computed)]
        name: Option<String>,
        /// A regular expression that its name matches.
        name_regex: Option<Parsed<Regex>>,
        /// Take the newest, if several match.
        #[tf(default = false)]
        most_recent: bool,
        /// The order of the list, which decides between images of the same age.
        #[tf(default = "name:asc")]
        sort: String,
        /// Who may use it.
        #[tf(optional, computed, one_of = VISIBILITIES)]
        visibility: Option<String>,
        /// For a shared image, how this project has answered the offer.
        #[tf(one_of = &["accepted", "pending", "rejected", "all"])]
        member_status: Option<String>,
        /// The project that owns it.
        #[tf(optional, computed)]
        owner: Option<String>,
        /// Look among the hidden images.
        #[tf(default = false)]
        hidden: bool,
        /// The least size in bytes.
        size_min: Option<u64>,
        /// The greatest size in bytes.
        size_max: Option<u64>,
        /// A tag that it has.
        tag: Option<String>,
        /// Tags that it has.
        #[tf(optional, computed)]
        tags: Option<Set<String>>,
        /// Properties that it has.
        #[tf(optional, computed)]
        properties: Option<Map>,
        /// The container's format.
        #[tf(optional, computed)]
        container_format: Option<String>,
        /// The disk's format.
        #[tf(optional, computed)]
        disk_format: Option<String>,
        /// The smallest disk that it boots on, in GiB.
        #[tf(computed)]
        min_disk_gb: Option<u32>,
        /// The least memory that it boots with, in MiB.
        #[tf(computed)]
        min_ram_mb: Option<u32>,
        /// Whether Glance refuses to delete it.
        #[tf(computed)]
        protected: Option<bool>,
        /// The MD5 of its data.
        #[tf(computed)]
        checksum: Option<String>,
        /// The size of its data.
        #[tf(computed)]
        size_bytes: Option<u64>,
        /// What some clouds attach under this name.
        #[tf(computed)]
        metadata: Option<Map>,
        /// When it was made.
        #[tf(computed)]
        created_at: Option<String>,
        /// When it was last changed.
        #[tf(computed)]
        updated_at: Option<String>,
        /// The path of its data in Glance.
        #[tf(computed)]
        file: Option<String>,
        /// The path of its JSON schema in Glance.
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
