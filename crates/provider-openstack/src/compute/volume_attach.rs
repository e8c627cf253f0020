use serde_json::json;
use slipway_api::{Error, Kind, Result};
use slipway_openstack::{Collection, Object, Request};
use slipway_openstack_server::entries::without_empty;
use slipway_openstack_server::volume;
use slipway_plugin::{Context, Intent, Model, async_trait};

use crate::fields::text;
use crate::managed::{Managed, Placed, resource};
use crate::operation::Op;

resource! {
    /// Attaches a volume to a server. Its ID is `INSTANCE_ID/VOLUME_ID`. A destroy detaches the
    /// volume and keeps its data.
    pub(crate) struct VolumeAttach {
        /// The ID of the server.
        #[tf(replace)]
        instance_id: String,
        /// The ID of the volume.
        #[tf(replace)]
        volume_id: String,
        /// The device path in the guest, such as `/dev/vdb`. Most hypervisors ignore the requested
        /// path, and the state then holds the path that Nova chose. Without it, Nova chooses. A
        /// change is ignored once the volume is attached.
        #[tf(optional, computed)]
        device: Option<String>,
        /// Whether the volume is a multiattach volume, which other servers may have attached at the
        /// same time.
        #[tf(default = false, replace, unrecorded)]
        multiattach: bool,
        /// A device tag by which the guest can find the disk in its metadata. None by default.
        #[tf(default = "", replace, unrecorded)]
        tag: String,
        /// Workarounds for the limits of some clouds. A change is only recorded in the state.
        #[tf(block, unrecorded)]
        vendor_options: Option<VendorOptions>,
    }
}

#[derive(Model, Clone)]
pub(crate) struct VendorOptions {
    /// Whether to skip waiting for Cinder to report the volume as attached.
    #[tf(default = false)]
    ignore_volume_confirmation: bool,
}

impl VolumeAttach {
    fn all(&self) -> Request {
        Collection::SERVERS.one(&self.instance_id).join("os-volume_attachments")
    }

    async fn look_up(&self, op: &Op<'_>) -> Result<Option<Object>> {
        let reply = op.try_call(self.all().join(&self.volume_id)).await?;
        Ok(reply.map(|reply| reply.child("volumeAttachment")))
    }

    fn asks_cinder(&self) -> bool {
        !self.vendor_options.as_ref().is_some_and(|it| it.ignore_volume_confirmation)
    }

    async fn confirm(&self, op: &Op<'_>) -> Result<()> {
        let mut poll = op.poll(format!("volume {} to be attached", self.volume_id));
        loop {
            let volume = op.get(Collection::VOLUMES, &self.volume_id).await?;
            let status = volume.text("status");
            if status == "in-use"
                && volume.each("attachments", "server_id").contains(&self.instance_id)
            {
                return Ok(());
            }
            if volume::is_at_rest(status) && self.look_up(op).await?.is_none() {
                return Err(Error::refused(format!(
                    "Nova could not attach the volume, whose status is now {status}. `openstack \
                     server event list` shows the failed request"
                )));
            }
            poll.pause(status).await?;
        }
    }
}

#[async_trait]
impl Managed for VolumeAttach {
    const KIND: &'static str = "volume attachment";

    async fn reinterpret(intent: &mut Intent<Self>, _: Option<&Op<'_>>, _: &Context) -> Result<()> {
        intent.keep(Self::DEVICE);
        Ok(())
    }

    async fn make(&mut self, op: &Op<'_>) -> Result<()> {
        if !self.multiattach && self.asks_cinder() {
            volume::until_free(&self.volume_id, op).await?;
        }
        let fields = json!({"volumeId": self.volume_id, "device": self.device, "tag": self.tag});
        let mut request = self.all().post(json!({"volumeAttachment": without_empty(fields)}));
        if !self.tag.is_empty() {
            request = request.needs(49, "`tag`");
        }
        if self.multiattach {
            request = request.needs(60, "`multiattach`");
        }
        let reply = op.act(request, || async { Ok(self.look_up(op).await?.is_some()) }).await?;
        self.exists_as(&format!("{}/{}", self.instance_id, self.volume_id), op);
        let attachment = match reply {
            Some(reply) => reply.child("volumeAttachment"),
            None => self.look_up(op).await?.unwrap_or_default(),
        };
        let device = attachment.text("device");
        if !["", device].contains(&text(&self.device)) {
            op.warn(
                "The volume was attached under a different device path",
                format!(
                    "Nova ignored `device`, and attached volume {} as {device}.",
                    self.volume_id
                ),
            );
        }
        self.device = Some(device.to_owned());
        if self.asks_cinder() { self.confirm(op).await } else { Ok(()) }
    }

    async fn refresh(&mut self, op: &Op<'_>) -> Result<bool> {
        Ok(self.look_up(op).await?.inspect(|it| self.device = Some(it.field("device"))).is_some())
    }

    async fn remove(&self, op: &Op<'_>) -> Result<()> {
        let is_leaving = || async {
            let volume = op.find(Collection::VOLUMES, &self.volume_id).await?;
            Ok(volume.is_none_or(|it| it["status"] != "in-use"))
        };
        match op.act(self.all().join(&self.volume_id).delete(), is_leaving).await {
            Err(error) if error.kind == Kind::Missing => return Ok(()),
            outcome => outcome?,
        };
        let mut poll = op.poll(format!("volume {} to be detached", self.volume_id));
        while self.look_up(op).await?.is_some() {
            poll.pause("the volume is still attached, and the guest may still be using it").await?;
        }
        Ok(())
    }

    async fn adopt(&mut self, op: &Op<'_>) -> Result<bool> {
        let parts =
            self.id().split_once('/').map(|(server, volume)| (server.into(), volume.into()));
        (self.instance_id, self.volume_id) = parts
            .ok_or(Error::refused("the import ID must have the form INSTANCE_ID/VOLUME_ID"))?;
        self.refresh(op).await
    }
}
