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
    /// A volume. Made apart from its server, it keeps its data when the server is replaced.
    pub(crate) struct Volume {
        /// The size in GiB. It can only grow.
        #[tf(range = 1..=i64::MAX)]
        size: u32,
        /// Allow it to grow while it is attached.
        #[tf(default = false, unrecorded)]
        enable_online_resize: bool,
        /// A name.
        #[tf(default = "")]
        name: String,
        /// A description.
        #[tf(default = "")]
        description: String,
        /// The zone.
        #[tf(optional, computed, replace)]
        availability_zone: Option<String>,
        /// Keys and values. Those that others add are shown, and left alone.
        #[tf(optional, computed)]
        metadata: Option<Map>,
        /// The type, by name or ID. A change retypes the volume.
        #[tf(optional, computed)]
        volume_type: Option<String>,
        /// Whether a change of type may move the data: `never` or `on-demand`.
        #[tf(default = "never", check = retype_policy, unrecorded)]
        volume_retype_policy: Keyword,
        /// An image to fill it from. A change replaces the volume.
        #[tf(default = "", unrecorded)]
        image_id: String,
        /// A snapshot to fill it from.
        #[tf(default = "", replace, unrecorded)]
        snapshot_id: String,
        /// A volume to fill it from.
        #[tf(default = "", replace, unrecorded)]
        source_vol_id: String,
        /// A backup to fill it from.
        #[tf(default = "", replace, unrecorded)]
        backup_id: String,
        /// A consistency group to put it in.
        #[tf(default = "", replace, unrecorded)]
        consistency_group_id: String,
        /// Has no effect: Cinder no longer has it.
        #[tf(default = "", unrecorded)]
        source_replica: String,
        /// Where to place it.
        #[tf(block, replace, unrecorded)]
        scheduler_hints: Set<Hints>,
        /// The servers that have it.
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
    /// Volumes whose back end to avoid.
    #[tf(default = NO_LIST)]
    different_host: Vec<String>,
    /// Volumes whose back end to share.
    #[tf(default = NO_LIST)]
    same_host: Vec<String>,
    /// A condition for the JSON filter.
    #[tf(default = "")]
    query: String,
    /// A server whose host to share.
    #[tf(default = "")]
    local_to_instance: String,
    /// More hints.
    #[tf(default = NO_MAP)]
    additional_properties: Map,
}

mirror!(Hints: different_host, same_host, query, local_to_instance);

#[derive(Model, Clone, Default)]
pub(crate) struct Attachment {
    /// The volume's ID.
    id: Option<String>,
    /// The server.
    instance_id: Option<String>,
    /// The device's path.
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
                        "its status is {status}. `openstack volume message list` shows Cinder's reason"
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
                "Cinder took the request, but the {field} is still {}",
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
            let detail = "Cinder no longer makes a volume from a replica. Use `source_vol_id`.";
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
                "The volume has {} GiB, and cannot shrink. Write that size, or replace the volume with `taint`, which loses its data.",
                prior.size
            )
        } else if size > prior.size
            && is_attached
            && plan.planned().get(Self::ENABLE_ONLINE_RESIZE) == Some(false)
        {
            "The volume is attached. Set `enable_online_resize = true`, or detach it first.".into()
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
        let mut poll = op.poll(format!("volume {} to go", self.id()));
        while let Some(volume) = op.find(OF, self.id()).await? {
            match volume.text("status") {
                status if is_at_rest(status) => {
                    return Err(Error::refused(format!(
                        "Cinder could not delete it, and its status is {status}"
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
