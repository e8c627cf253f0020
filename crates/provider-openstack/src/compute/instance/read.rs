use serde_json::json;
use slipway_api::Result;
use slipway_openstack::{Collection, Object};
use slipway_plugin::Set;

use super::disks::BlockDevice;
use super::{Instance, OF, POWER_STATES, networks, server};
use crate::fields::{Map, Wire, is_uuid, owned, text};
use crate::managed::Placed;
use crate::operation::Op;
use crate::{mark, retired};

/// The official provider's `image_id` of a server that boots from a volume.
pub const NO_IMAGE: &str = "Attempt to boot from volume - no image supplied";
/// The microversion from which a server holds a copy of its flavor.
const WITH_FLAVOR_COPY: u32 = 47;

/// Whether an update knows how to get from this status to a `power_state`.
pub fn is_workable(status: &str) -> bool {
    POWER_STATES.contains(&status)
        || ["shelved", "suspended", "resize", "verify_resize"].contains(&status)
}

/// As Go prints a time, which is what the official provider's users parse.
fn go_time(text: &str) -> Option<String> {
    Some(text.replace('T', " ").replace('Z', " +0000 UTC"))
}

pub async fn image_name(id: &str, op: &Op<'_>) -> Result<String> {
    Ok(retired::offered(Collection::IMAGES, id, op).await?.unwrap_or_default().field("name"))
}

/// The name of each security group that is given by its ID, and any other entry as it is.
pub async fn group_names(groups: &[String], op: &Op<'_>) -> Result<Vec<String>> {
    let mut names = groups.to_vec();
    for entry in names.iter_mut().filter(|it| is_uuid(it)) {
        if let Some(group) = op.find(Collection::GROUPS, entry).await? {
            *entry = group.field("name");
        }
    }
    Ok(names)
}

impl Instance {
    /// Reads what takes no further call.
    pub(super) fn absorb(&mut self, actual: &Object) {
        self.name = actual.field("name");
        self.key_pair = actual.field("key_name");
        self.power_state = server::status(actual);
        (self.created, self.updated) =
            (go_time(actual.text("created")), go_time(actual.text("updated")));
        // A migration changes these, and must not replace the server.
        self.availability_zone.get_or_insert_with(|| actual.field("OS-EXT-AZ:availability_zone"));
        self.hypervisor_hostname
            .get_or_insert_with(|| actual.field("OS-EXT-SRV-ATTR:hypervisor_hostname"));

        let (metadata, tags) =
            (Map::from_json(&actual["metadata"]), actual.field::<Vec<String>>("tags"));
        self.metadata = owned(&metadata, &self.metadata);
        self.tags.0.retain(|tag| tags.contains(tag));
        (self.all_metadata, self.all_tags) = (Some(metadata), Some(Set(tags)));
        self.network.iter_mut().for_each(|interface| interface.refresh(actual));
        [self.access_ip_v4, self.access_ip_v6] = networks::access_addresses(&self.network, actual);
    }

    /// A name is looked up only when its ID has changed, so a retired image or flavor changes nothing.
    pub(super) async fn absorb_names(&mut self, actual: &Object, op: &Op<'_>) -> Result<()> {
        let (flavor, image) = (actual.child("flavor"), actual.child("image"));
        if flavor.id() != text(&self.flavor_id) || self.flavor_name.is_none() {
            let copy = OF
                .open(op.call(OF.one(self.id()).prefers(WITH_FLAVOR_COPY)).await?)
                .child("flavor");
            self.flavor_name = Some(match copy.text("original_name") {
                "" => retired::offered(Collection::FLAVORS, flavor.id(), op)
                    .await?
                    .unwrap_or_default()
                    .field("name"),
                name => name.to_owned(),
            });
            self.flavor_id = Some(flavor.field("id"));
        }
        if image.id().is_empty() {
            self.image_id.get_or_insert_with(|| NO_IMAGE.into());
        } else if image.id() != text(&self.image_id) || self.image_name.is_none() {
            self.image_name = Some(image_name(image.id(), op).await?);
            self.image_id = Some(image.field("id"));
        }

        // Nova shows no groups while it has not bound the ports.
        if actual["security_groups"].is_array() || server::status(actual) == "active" {
            let known = self.security_groups.take().unwrap_or_default().0;
            let names = group_names(&known, op).await?;
            let spelled = |name: String| {
                names.iter().position(|it| *it == name).map_or(name, |at| known[at].clone())
            };
            self.security_groups = Some(Set(actual
                .each("security_groups", "name")
                .into_iter()
                .map(spelled)
                .collect()));
        }
        Ok(())
    }

    pub(super) async fn observe(&mut self, op: &Op<'_>) -> Result<Option<Object>> {
        let Some(actual) = op.find(OF, self.id()).await?.filter(|it| !server::is_deleted(it))
        else {
            return Ok(None);
        };
        self.absorb(&actual);
        self.absorb_names(&actual, op).await?;
        if !is_workable(&self.power_state) {
            let fault = actual["fault"]["message"].as_str().map(|it| format!(" Nova says: {it}"));
            let detail = format!(
                "Its `power_state` is left alone until that ends.{}",
                fault.unwrap_or_default()
            );
            op.warn(
                format!("Server {} has the status {}", self.name, actual.text("status")),
                detail,
            );
        }
        Ok(Some(actual))
    }

    pub(super) async fn learn(&mut self, op: &Op<'_>) -> Result<bool> {
        let Some(actual) = self.observe(op).await? else { return Ok(false) };
        if mark::is_mark(&actual["description"]) {
            self.clear_mark(op).await?;
        }
        self.user_data_replace_on_change = Self::USER_DATA_REPLACE_ON_CHANGE.default();
        self.metadata = self.all_metadata.clone().unwrap_or_default();
        self.tags = self.all_tags.clone().unwrap_or_default();
        networks::complete(&mut self.network, &actual, op).await?;
        if text(&self.image_id) == NO_IMAGE {
            self.block_device.extend(BlockDevice::boot_volume(&actual, op).await?);
        }
        Ok(true)
    }

    pub(super) async fn clear_mark(&self, op: &Op<'_>) -> Result<()> {
        op.call(OF.update(self.id(), json!({"description": null}))).await.map(drop)
    }
}
