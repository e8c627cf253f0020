use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value as Json, json};
use slipway_api::{Error, Result};
use slipway_openstack::{Collection, Object, Request};

use super::disks::BlockDevice;
use super::read::{NO_IMAGE, image_name};
use super::{File, Hints, Instance, OF, networks, server, user_data};
use crate::fields::{Wire, extended, text, without_empty};
use crate::managed::Managed;
use crate::mark::Mark;
use crate::operation::Op;
use crate::volume;
use slipway_plugin::environment;

pub async fn image_named(name: &str, op: &Op<'_>) -> Result<String> {
    let of = Collection::IMAGES;
    Ok(op.named(of, of.all().filter("name", name), name).await?.field("id"))
}

pub async fn flavor_named(name: &str, op: &Op<'_>) -> Result<String> {
    let of = Collection::FLAVORS;
    Ok(op.named(of, of.all().filter("is_public", "none"), name).await?.field("id"))
}

/// What is written, or else what the environment has, as an ID or as a name.
fn choice(id: &mut Option<String>, name: &mut Option<String>, what: &str) -> Result<()> {
    if id.is_none() && name.is_none() {
        let variable = |part| environment::text(&[format!("OS_{}_{part}", what.to_uppercase())]);
        *id = variable("ID");
        *name = variable("NAME").filter(|_| id.is_none());
    }
    if id.is_none() && name.is_none() {
        return Err(Error::refused(format!("set `{what}_id` or `{what}_name`")));
    }
    Ok(())
}

impl Hints {
    fn as_sent(&self) -> Json {
        let mut hints = extended(self.to_json(), &self.additional_properties);
        if !self.query.is_empty() {
            hints["query"] = json!(self.query).to_string().into();
        }
        if let Some((address, length)) = self.build_near_host_ip.split_once('/') {
            hints["cidr"] = format!("/{length}").into();
            hints["build_near_host_ip"] = address.into();
        } else if !self.build_near_host_ip.is_empty() {
            hints["build_near_host_ip"] = self.build_near_host_ip.as_str().into();
        }
        hints
    }
}

impl Instance {
    /// Returns the image to name in the request.
    async fn choose_image(&mut self, op: &Op<'_>) -> Result<String> {
        let boot_image =
            self.block_device.iter().find(|it| it.is_boot_image()).map(|it| it.uuid.clone());
        if self.block_device.iter().any(BlockDevice::is_boot_volume) {
            // The name is how a retired image's successor is known later.
            if let (Some(image), None) = (&boot_image, &self.image_name) {
                self.image_name = Some(image_name(image, op).await?);
            }
            self.image_id.get_or_insert_with(|| NO_IMAGE.into());
            return Ok(String::new());
        }
        self.image_id = self.image_id.take().or(boot_image);
        choice(&mut self.image_id, &mut self.image_name, "image")?;
        if self.image_id.is_none() {
            self.image_id = Some(image_named(text(&self.image_name), op).await?);
        }
        Ok(text(&self.image_id).to_owned())
    }

    async fn request(&mut self, mark: &Mark, op: &Op<'_>) -> Result<Request> {
        let image = self.choose_image(op).await?;
        choice(&mut self.flavor_id, &mut self.flavor_name, "flavor")?;
        if self.flavor_id.is_none() {
            self.flavor_id = Some(flavor_named(text(&self.flavor_name), op).await?);
        }
        let mut networks = Vec::new();
        for interface in &mut self.network {
            networks.push(interface.as_sent(op).await?);
        }
        let mode = if self.network_mode.is_empty() { "auto" } else { &self.network_mode };
        let file =
            |it: &File| json!({"path": it.file, "contents": BASE64_STANDARD.encode(&it.content)});
        let groups =
            self.security_groups.iter().flat_map(|it| &it.0).map(|name| json!({"name": name}));
        let mut body = OF.wrap(without_empty(json!({
            "name": self.name,
            "description": mark.text(),
            "imageRef": image,
            "flavorRef": self.flavor_id,
            "networks": if networks.is_empty() { json!(mode) } else { json!(networks) },
            "security_groups": groups.collect::<Json>(),
            "user_data": user_data::encoded(&op.cx.written(Self::USER_DATA).unwrap_or_default()),
            "config_drive": self.config_drive.then_some(true),
            "key_name": self.key_pair,
            "adminPass": self.admin_pass,
            "availability_zone": self.availability_zone.as_ref().unwrap_or(&self.availability_zone_hints),
            "hypervisor_hostname": self.hypervisor_hostname,
            "metadata": self.metadata,
            "block_device_mapping_v2": self.block_device.iter().map(BlockDevice::as_sent).collect::<Json>(),
            "personality": self.personality.0.iter().map(file).collect::<Json>(),
        })));
        if let Some(hints) = self.scheduler_hints.0.first() {
            body["os:scheduler_hints"] = hints.as_sent();
        }
        let any_disk = |has: fn(&BlockDevice) -> bool| self.block_device.iter().any(has);
        let needs = [
            (true, 37, "A new server"),
            (any_disk(|it| it.multiattach), 60, "`multiattach`"),
            (any_disk(|it| !it.volume_type.is_empty()), 67, "`volume_type`"),
            (self.hypervisor_hostname.is_some(), 74, "`hypervisor_hostname`"),
        ];
        let needs = needs.into_iter().filter(|(is_needed, ..)| *is_needed);
        Ok(needs.fold(OF.all().post(body), |request, (_, minor, feature)| {
            request.needs(minor, feature)
        }))
    }

    pub(super) async fn boot(&mut self, op: &Op<'_>) -> Result<()> {
        // Unlike metadata, a description reaches no guest, and can be cleared in any status.
        let mark = Mark::new("/description");
        let request = self.request(&mark, op).await?;
        for device in self.block_device.iter().filter(|it| it.is_borrowed() && !it.multiattach) {
            volume::until_free(&device.uuid, op).await?;
        }
        // Nova takes the name for a pattern.
        let pattern =
            self.name.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
        let listing =
            OF.all().join("detail").filter("name", pattern.collect::<Vec<_>>().join(".+"));
        let made = mark.create(OF, request, listing, &self.name, op).await?;
        self.exists_as(made.id(), op);

        let booted = self.finish_boot(&made, op).await;
        let cleared = self.clear_mark(&op.despite_interruption()).await;
        booted.and(cleared)
    }

    async fn finish_boot(&mut self, made: &Object, op: &Op<'_>) -> Result<()> {
        let mut actual = server::at_rest(made.id(), op).await?;
        if server::status(&actual) != "active" {
            return Err(server::failure("it did not boot", &actual, op).await);
        }
        networks::complete(&mut self.network, &actual, op).await?;
        // Nova gives its groups only to the ports that it makes.
        let blank = Self::default();
        let has_changed =
            self.set_groups(&actual, op).await? | self.set_tags(&blank, &actual, op).await?;
        if has_changed {
            actual = op.get(OF, made.id()).await?;
        }
        let actual = self.set_power(actual, op).await?;
        self.absorb(&actual);
        self.absorb_names(&actual, op).await
    }
}
