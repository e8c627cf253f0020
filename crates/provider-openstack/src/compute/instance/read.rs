//! From a server to the state.

use slipway_api::Result;
use slipway_openstack_server::lookup;
use slipway_openstack_server::server::{self, Server, ServerStatus};
use slipway_plugin::Set;

use super::disks::BlockDevice;
use super::{Instance, networks};
use crate::fields::{Keyword, text};
use crate::managed::Placed;
use crate::operation::Op;

/// The official provider's `image_id` of a server that boots from a volume.
pub const NO_IMAGE: &str = "Attempt to boot from volume - no image supplied";

/// As Go prints a time, which is what the official provider's users parse.
pub fn go_time(text: &str) -> Option<String> {
    Some(text.replace('T', " ").replace('Z', " +0000 UTC"))
}

impl Instance {
    pub(super) fn status(&self) -> ServerStatus {
        ServerStatus::named(&self.power_state.0)
    }

    pub(super) async fn absorb(&mut self, actual: &Server, op: &Op<'_>) -> Result<()> {
        self.name.clone_from(&actual.name);
        self.key_pair = text(&actual.key_pair).to_owned();
        self.power_state = Keyword(actual.status.to_string().to_lowercase());
        (self.created, self.updated) = (go_time(&actual.created), go_time(&actual.updated));
        // A migration changes these, and must not replace the server.
        self.availability_zone.get_or_insert_with(|| text(&actual.availability_zone).to_owned());
        self.hypervisor_hostname.get_or_insert_with(|| text(&actual.hypervisor).to_owned());

        // What others have added is left alone.
        let mut metadata = actual.metadata.clone();
        metadata.retain(|key, _| self.metadata.contains_key(key));
        self.metadata = metadata;
        self.tags.0.retain(|tag| actual.tags.contains(tag));
        self.all_metadata = Some(actual.metadata.clone());
        self.all_tags = Some(Set(actual.tags.clone()));
        self.network.iter_mut().for_each(|interface| interface.refresh(actual));
        [self.access_ip_v4, self.access_ip_v6] =
            networks::access_addresses(&self.network, [&actual.access_ipv4, &actual.access_ipv6]);
        self.absorb_names(actual, op).await
    }

    /// A name is looked up only when its ID has changed, so a retired image or flavor changes nothing.
    async fn absorb_names(&mut self, actual: &Server, op: &Op<'_>) -> Result<()> {
        if actual.flavor_id != text(&self.flavor_id) || self.flavor_name.is_none() {
            self.flavor_name = Some(server::flavor_name(actual, op).await?.unwrap_or_default());
            self.flavor_id = Some(actual.flavor_id.clone());
        }
        match &actual.image_id {
            None => _ = self.image_id.get_or_insert_with(|| NO_IMAGE.into()),
            Some(id) if id != text(&self.image_id) || self.image_name.is_none() => {
                self.image_name = Some(lookup::image_name(id, op).await?.unwrap_or_default());
                self.image_id = Some(id.clone());
            }
            Some(_) => {}
        }
        if let Some(held) = &actual.security_groups {
            let known = self.security_groups.take().unwrap_or_default().0;
            let names = lookup::group_names(&known, op).await?;
            let spelled =
                |name| names.iter().position(|it| it == name).map_or(name, |at| &known[at]).clone();
            self.security_groups = Some(Set(held.iter().map(spelled).collect()));
        }
        Ok(())
    }

    pub(super) async fn observe(&mut self, op: &Op<'_>) -> Result<Option<Server>> {
        let Some(actual) = server::find(self.id(), op).await? else { return Ok(None) };
        self.absorb(&actual, op).await?;
        if !actual.status.is_workable() {
            let fault = actual.fault.as_ref().map(|it| format!(" Nova says: {it}"));
            let detail = format!(
                "Slipway does not change the server's `power_state` while it has this status.{}",
                fault.unwrap_or_default()
            );
            op.warn(format!("Server {} has the status {}", self.name, actual.status), detail);
        }
        Ok(Some(actual))
    }

    pub(super) async fn learn(&mut self, op: &Op<'_>) -> Result<bool> {
        let Some(actual) = self.observe(op).await? else { return Ok(false) };
        if actual.is_marked {
            server::clear_mark(self.id(), op).await?;
        }
        self.user_data_replace_on_change = Self::USER_DATA_REPLACE_ON_CHANGE.default();
        self.metadata.clone_from(&actual.metadata);
        networks::complete(&mut self.network, server::ports(&actual, op).await?);
        if actual.image_id.is_none() {
            let volume = server::boot_volume(&actual, op).await?;
            self.block_device.extend(volume.map(BlockDevice::guess));
            if let Some(device) = self.block_device.first().filter(|it| it.is_boot_image()) {
                self.image_name =
                    Some(lookup::image_name(&device.uuid, op).await?.unwrap_or_default());
            }
        }
        Ok(true)
    }
}
