//! Cinder's volumes.

use serde_json::{Value as Json, json};
use slipway_api::{Error, Kind, Result};
use slipway_openstack::{Collection, Object};
use slipway_openstack_server::entries::{extended, without_empty};
use slipway_openstack_server::lookup::is_uuid;
use slipway_openstack_server::mark::{self, CreationMark, MarkPlace};
use slipway_openstack_server::volume::{is_at_rest, until_free};
use slipway_openstack_server::{Operation, entries};
use slipway_plugin::{Context, Diagnostic, Intent, Model, Partial, Plan, Set, async_trait};

use super::fields::{
    Keyword, Map, Mirror, NO_LIST, NO_MAP, Wire, changes, exclusive, is_filled, mirror,
    report_extra_hints, report_pointless, text,
};
use super::history::{is_imported, was_imported};
use super::managed::{Managed, Placed, edited, resource};
use super::operation::Op;
use super::{retired, shared_map};

const OF: Collection = Collection::VOLUMES;

resource! {
    /// Manages a Cinder volume. A volume that is its own resource keeps its data when its server is
    /// replaced. A destroy deletes the volume and its data, and fails while the volume is still
    /// attached.
    pub(crate) struct Volume {
        /// The volume's size in GiB. A change to a larger size extends the volume in place, and the
        /// plan fails for a smaller size.
        #[tf(range = 1..=i64::MAX)]
        size: u32,
        /// Whether the volume may be extended while it is attached to a server. Otherwise the plan
        /// fails in that case. A change is only recorded in the state.
        #[tf(default = false, unrecorded)]
        enable_online_resize: bool,
        /// The volume's name. Empty by default.
        #[tf(default = "")]
        name: String,
        /// A free-text description. Empty by default.
        #[tf(default = "")]
        description: String,
        /// The availability zone to create the volume in. Without it, Cinder chooses.
        #[tf(optional, computed, replace)]
        availability_zone: Option<String>,
        /// The volume's metadata, as keys and values. Entries that the cloud or other tools add
        /// appear in the state, and are left alone. Without it, Slipway manages no entries.
        #[tf(optional, computed)]
        metadata: Option<Map>,
        /// The volume type, by name or ID. Defaults to the cloud's default type. A change retypes
        /// the volume and keeps its data.
        #[tf(optional, computed)]
        volume_type: Option<String>,
        /// Whether a change of `volume_type` may migrate the data to another back end: `never` or
        /// `on-demand`. Changing this argument alone is only recorded in the state.
        #[tf(default = "never", check = retype_policy, unrecorded)]
        volume_retype_policy: Keyword,
        /// The ID of an image to create the volume from. None by default. A change replaces the
        /// volume, which loses its data. If the cloud has retired the image and the new ID is that
        /// of its successor under the same name, the plan only warns and keeps the volume.
        #[tf(default = "", unrecorded)]
        image_id: String,
        /// The ID of a volume snapshot to create the volume from. None by default.
        #[tf(default = "", replace, unrecorded)]
        snapshot_id: String,
        /// The ID of another volume to clone. None by default.
        #[tf(default = "", replace, unrecorded)]
        source_vol_id: String,
        /// The ID of a backup to create the volume from. None by default.
        #[tf(default = "", replace, unrecorded)]
        backup_id: String,
        /// The ID of a consistency group to create the volume in. None by default.
        #[tf(default = "", replace, unrecorded)]
        consistency_group_id: String,
        /// Accepted for compatibility with the official provider, and empty by default. It has no
        /// effect, because Cinder no longer creates volumes from replicas. A change is only
        /// recorded in the state.
        #[tf(default = "", unrecorded)]
        source_replica: String,
        /// Hints that tell Cinder's scheduler where to place the volume. Only one block is used.
        /// Changing any hint replaces the volume, which loses its data.
        #[tf(block, replace, unrecorded)]
        scheduler_hints: Set<Hints>,
        /// The volume's attachments to servers.
        #[tf(computed, volatile)]
        attachment: Option<Set<Attachment>>,
    }
}

mirror!(Volume: name, description);

fn retype_policy(policy: Keyword) -> Result<(), String> {
    policy.check(&["never", "on-demand"])
}

/// Cinder shows these among the metadata, and lets no user remove them.
fn is_cinders_key(name: &str) -> bool {
    ["attached_mode", "readonly"].contains(&name)
}

#[derive(Model, Clone, Default)]
pub(crate) struct Hints {
    /// The IDs of volumes whose back ends the volume must avoid. None by default.
    #[tf(default = NO_LIST)]
    different_host: Vec<String>,
    /// The IDs of volumes whose back end the volume must share. None by default.
    #[tf(default = NO_LIST)]
    same_host: Vec<String>,
    /// A condition for the scheduler's JSON filter. None by default.
    #[tf(default = "")]
    query: String,
    /// The ID of a server on whose host the volume must be created. None by default.
    #[tf(default = "")]
    local_to_instance: String,
    /// Other scheduler hints, as keys and values. None by default.
    #[tf(default = NO_MAP)]
    additional_properties: Map,
}

mirror!(Hints: different_host, same_host, query, local_to_instance);

#[derive(Model, Clone, Default)]
pub(crate) struct Attachment {
    /// The ID of the attached volume.
    id: Option<String>,
    /// The ID of the server that the volume is attached to.
    instance_id: Option<String>,
    /// The device path in the guest, as Nova reports it.
    device: Option<String>,
}

mirror!(Attachment: id, instance_id as "server_id", device);

/// What an action on a volume changes.
#[derive(Clone, Copy, PartialEq)]
enum Altered {
    Size,
    Type,
}

impl Volume {
    fn absorb(&mut self, actual: &Object) {
        self.reflect(actual);
        self.size = actual.field("size");
        self.availability_zone = Some(actual.field("availability_zone"));
        self.attachment = Wire::from_json(&actual["attachments"]);
        let mut metadata = Map::from_json(&actual["metadata"]);
        metadata.remove(mark::KEY);
        self.metadata = Some(metadata);
        // Cinder shows only the type's name.
        if !is_uuid(text(&self.volume_type)) {
            self.volume_type = Some(actual.field("volume_type"));
        }
    }

    async fn at_rest(&self, op: &Op<'_>) -> Result<Object> {
        let mut poll = op.poll(format!("volume {} to be ready", self.id()));
        loop {
            let volume = op.get(OF, self.id()).await?;
            match volume.text("status") {
                status if status.starts_with("error") => {
                    return Err(Error::refused(format!(
                        "the volume's status is {status}. `openstack volume message list` shows \
                         Cinder's reason"
                    )));
                }
                status if is_at_rest(status) => return Ok(volume),
                status => poll.pause(status).await?,
            }
        }
    }

    async fn clear_mark(&self, op: &Operation<'_>) -> Result<()> {
        op.try_call(OF.one(self.id()).join("metadata").join(mark::KEY).delete()).await.map(drop)
    }

    /// Runs an action that changes `what`, and checks that it did.
    async fn alter(&self, what: Altered, action: Json, op: &Op<'_>) -> Result<()> {
        let field = match what {
            Altered::Size => "size",
            Altered::Type => "volume_type",
        };
        let before = self.at_rest(op).await?;
        let mut request = OF.one(self.id()).join("action").post(action);
        if what == Altered::Size && before["status"] == "in-use" {
            request = request.needs(42, "Growing an attached volume");
        }
        let has_begun = || async {
            let now = op.get(OF, self.id()).await?;
            Ok(now[field] != before[field] || !is_at_rest(now.text("status")))
        };
        op.act(request, has_begun).await?;
        if self.at_rest(op).await?[field] == before[field] {
            return Err(Error::refused(format!(
                "Cinder accepted the request, but the volume's {field} is still {}. `openstack \
                 volume message list` may show the reason",
                before[field]
            )));
        }
        Ok(())
    }
}

#[async_trait]
impl Managed for Volume {
    const KIND: &'static str = "volume";

    fn check(config: &Partial<'_, Self>, cx: &Context) {
        exclusive!(
            config,
            cx,
            Self::IMAGE_ID,
            Self::SNAPSHOT_ID,
            Self::SOURCE_VOL_ID,
            Self::BACKUP_ID
        );
        if is_filled(config, Self::SOURCE_REPLICA) {
            let detail = "Cinder no longer creates a volume from a replica. Use `source_vol_id` \
                          to clone a volume.";
            report_pointless(Self::SOURCE_REPLICA, detail, cx);
        }
        report_extra_hints(config, Self::SCHEDULER_HINTS, cx);
    }

    async fn reinterpret(
        intent: &mut Intent<Self>,
        op: Option<&Op<'_>>,
        cx: &Context,
    ) -> Result<()> {
        let Some(prior) = intent.prior().cloned() else { return Ok(()) };
        shared_map::leave_foreign_entries(
            intent,
            Self::METADATA,
            &prior.metadata,
            is_cinders_key,
            cx,
        );
        for source in [Self::SNAPSHOT_ID, Self::SOURCE_VOL_ID, Self::BACKUP_ID] {
            if was_imported(cx) && intent.config().get(source).is_some_and(|it| it.is_empty()) {
                intent.keep(source);
            }
        }
        let Some(op) = op else { return Ok(()) };
        if let Some(image) = intent.config().get(Self::IMAGE_ID).filter(|it| *it != prior.image_id)
        {
            let source = op.get(OF, prior.id()).await?.child("volume_image_metadata");
            if retired::has_succeeded(
                Collection::IMAGES,
                &prior.image_id,
                &image,
                source.text("image_name"),
                op,
            )
            .await?
            {
                intent.keep(Self::IMAGE_ID);
            }
        }
        if let Some(written) = edited(intent, Self::VOLUME_TYPE, &prior.volume_type) {
            let types = op.list(Collection::VOLUME_TYPES, Collection::VOLUME_TYPES.all()).await?;
            let is_both = |it: &Object| {
                [&*written, text(&prior.volume_type)]
                    .iter()
                    .all(|name| [it.id(), it.text("name")].contains(name))
            };
            if types.iter().any(is_both) {
                intent.keep(Self::VOLUME_TYPE);
            }
        }
        Ok(())
    }

    fn refine(plan: &mut Plan<Self>, prior: &Self, cx: &Context) {
        // After an import, the state only comes to name an image or not, as is written.
        let image = plan.planned().get(Self::IMAGE_ID);
        let is_recorded =
            is_imported(cx) && (prior.image_id.is_empty() || image.as_deref() == Some(""));
        if plan.may_change(Self::IMAGE_ID) && !is_recorded {
            plan.replace(Self::IMAGE_ID);
        }
        let Some(size) = plan.planned().get(Self::SIZE).filter(|_| plan.is_update()) else {
            return;
        };
        let is_attached = prior.attachment.as_ref().is_some_and(|it| !it.0.is_empty());
        let flaw = if size < prior.size {
            format!(
                "The volume has {} GiB, and cannot shrink. Set `size` to at least that value, or \
                 recreate the volume with `terraform taint` or `tofu taint`, which loses its \
                 data.",
                prior.size
            )
        } else if size > prior.size
            && is_attached
            && plan.planned().get(Self::ENABLE_ONLINE_RESIZE) == Some(false)
        {
            "The volume cannot be extended while it is attached to a server. Set \
             `enable_online_resize = true`, or detach the volume first."
                .into()
        } else {
            return;
        };
        cx.report(Diagnostic::invalid(flaw).at(Self::SIZE));
    }

    async fn make(&mut self, op: &Op<'_>) -> Result<()> {
        let mark = CreationMark::new(MarkPlace::Metadata, op);
        let mut metadata = self.metadata.clone().unwrap_or_default();
        metadata.insert(mark::KEY.into(), mark.text().into());
        let mut body = OF.wrap(without_empty(json!({
            "size": self.size,
            "name": self.name,
            "description": self.description,
            "availability_zone": self.availability_zone,
            "metadata": metadata,
            "volume_type": self.volume_type,
            "imageRef": self.image_id,
            "snapshot_id": self.snapshot_id,
            "source_volid": self.source_vol_id,
            "backup_id": self.backup_id,
            "consistencygroup_id": self.consistency_group_id,
        })));
        if let Some(hints) = self.scheduler_hints.0.first() {
            body["OS-SCH-HNT:scheduler_hints"] =
                extended(hints.to_json(), &hints.additional_properties);
        }
        let mut request = OF.all().post(body);
        if !self.backup_id.is_empty() {
            request = request.needs(47, "`backup_id`");
        }
        let listing = OF.all().join("detail").filter("name", &self.name);
        let made = mark.create(OF, request, listing, &self.name, op).await?;
        self.exists_as(made.id(), op);
        let ready = self.at_rest(op).await;
        let cleared = self.clear_mark(&op.despite_interruption()).await;
        self.absorb(&ready?);
        shared_map::note_own_entries(Self::METADATA, op.cx);
        cleared
    }

    async fn refresh(&mut self, op: &Op<'_>) -> Result<bool> {
        Ok(op.find(OF, self.id()).await?.inspect(|actual| self.absorb(actual)).is_some())
    }

    async fn change(&mut self, prior: &Self, op: &Op<'_>) -> Result<()> {
        if let Some(changes) = changes(self.mirrored(), &prior.mirrored()) {
            op.call(OF.update(self.id(), changes)).await?;
        }
        let (wanted, before) =
            (self.metadata.clone().unwrap_or_default(), prior.metadata.clone().unwrap_or_default());
        entries::set_metadata(OF.one(self.id()), &before, &wanted, op).await?;
        shared_map::note_own_entries(Self::METADATA, op.cx);
        if self.size != prior.size {
            self.alter(Altered::Size, json!({"os-extend": {"new_size": self.size}}), op).await?;
        }
        if self.volume_type != prior.volume_type {
            let retype = json!({"new_type": self.volume_type, "migration_policy": self.volume_retype_policy.0});
            self.alter(Altered::Type, json!({"os-retype": retype}), op).await?;
        }
        self.absorb(&op.get(OF, self.id()).await?);
        Ok(())
    }

    async fn remove(&self, op: &Op<'_>) -> Result<()> {
        let has_begun = || async {
            Ok(op.find(OF, self.id()).await?.is_none_or(|it| it["status"] == "deleting"))
        };
        let asked = async {
            until_free(self.id(), op).await?;
            op.act(OF.one(self.id()).delete(), has_begun).await
        };
        match asked.await {
            Err(error) if error.kind == Kind::Missing => return Ok(()),
            outcome => outcome?,
        };
        let mut poll = op.poll(format!("volume {} to be deleted", self.id()));
        while let Some(volume) = op.find(OF, self.id()).await? {
            match volume.text("status") {
                status if is_at_rest(status) => {
                    return Err(Error::refused(format!(
                        "Cinder could not delete the volume, whose status is {status}"
                    )));
                }
                status => poll.pause(status).await?,
            }
        }
        Ok(())
    }

    async fn adopt(&mut self, op: &Op<'_>) -> Result<bool> {
        let Some(actual) = op.find(OF, self.id()).await? else { return Ok(false) };
        if MarkPlace::Metadata.read(&actual).is_some() {
            self.clear_mark(op).await?;
        }
        self.volume_retype_policy = Self::VOLUME_RETYPE_POLICY.default();
        self.snapshot_id = actual.field("snapshot_id");
        self.source_vol_id = actual.field("source_volid");
        self.backup_id = actual.field("backup_id");
        // A copy inherits what its source says of an image.
        if [&self.snapshot_id, &self.source_vol_id, &self.backup_id].iter().all(|it| it.is_empty())
        {
            self.image_id = actual.child("volume_image_metadata").field("image_id");
        }
        self.absorb(&actual);
        Ok(true)
    }
}
