//! From the arguments to a new server.

use slipway_api::{Error, Result};
use slipway_input::Environment;
use slipway_openstack_server::lookup;
use slipway_openstack_server::server::{self, InjectedFile, ServerNetworks, ServerSpec};

use super::disks::BlockDevice;
use super::hints::Hints;
use super::networks::{self, Interface};
use super::read::{NO_IMAGE, go_time};
use super::{File, Instance};
use crate::fields::{filled, text};
use crate::managed::Managed;
use crate::operation::Op;

/// What is written, or else what the environment has, as an ID or as a name.
fn choice(
    id: &mut Option<String>,
    name: &mut Option<String>,
    what: &str,
    environment: &Environment,
) -> Result<()> {
    if id.is_none() && name.is_none() {
        let variable = |part| environment.text(&[format!("OS_{}_{part}", what.to_uppercase())]);
        *id = variable("ID");
        *name = variable("NAME").filter(|_| id.is_none());
    }
    if id.is_none() && name.is_none() {
        return Err(Error::refused(format!("no {what} is set. Set `{what}_id` or `{what}_name`")));
    }
    Ok(())
}

impl Instance {
    /// Returns the image to boot, unless a volume is booted.
    async fn choose_image(&mut self, op: &Op<'_>) -> Result<Option<String>> {
        let boot_image =
            self.block_device.iter().find(|it| it.is_boot_image()).map(|it| it.uuid.clone());
        if self.block_device.iter().any(BlockDevice::is_boot_volume) {
            // The name is how a retired image's successor is known later.
            if let (Some(image), None) = (&boot_image, &self.image_name) {
                self.image_name = Some(lookup::image_name(image, op).await?.unwrap_or_default());
            }
            self.image_id.get_or_insert_with(|| NO_IMAGE.into());
            return Ok(None);
        }
        self.image_id = self.image_id.take().or(boot_image);
        choice(&mut self.image_id, &mut self.image_name, "image", op.cx.environment())?;
        if self.image_id.is_none() {
            self.image_id = Some(lookup::image_id(text(&self.image_name), op).await?);
        }
        Ok(self.image_id.clone())
    }

    /// Fills in the IDs of all that is written by its name.
    async fn spec(&mut self, op: &Op<'_>) -> Result<ServerSpec> {
        let image_id = self.choose_image(op).await?;
        choice(&mut self.flavor_id, &mut self.flavor_name, "flavor", op.cx.environment())?;
        if self.flavor_id.is_none() {
            self.flavor_id = Some(lookup::flavor_id(text(&self.flavor_name), op).await?);
        }
        for interface in &mut self.network {
            interface.resolve(op).await?;
        }
        let networks = match (&*self.network, &*self.network_mode.0) {
            ([], "none") => ServerNetworks::None,
            ([], _) => ServerNetworks::Auto,
            (blocks, _) => ServerNetworks::Interfaces(blocks.iter().map(Interface::spec).collect()),
        };
        let file = |it: &File| InjectedFile { path: it.file.clone(), content: it.content.clone() };
        Ok(ServerSpec {
            name: self.name.clone(),
            image_id,
            flavor_id: text(&self.flavor_id).to_owned(),
            networks,
            security_groups: self.security_groups.clone().map(|it| it.0),
            disks: self.block_device.iter().map(BlockDevice::spec).collect::<Result<_>>()?,
            user_data: op.cx.written(Self::USER_DATA).map(Into::into),
            config_drive: self.config_drive,
            key_pair: filled(&self.key_pair),
            admin_password: filled(&self.admin_pass).map(Into::into),
            availability_zone: (self.availability_zone.clone())
                .or_else(|| filled(&self.availability_zone_hints)),
            hypervisor: self.hypervisor_hostname.clone(),
            scheduler_hints: self.scheduler_hints.0.first().map(Hints::spec),
            files: self.personality.0.iter().map(file).collect(),
            metadata: self.metadata.clone(),
            tags: self.tags.0.clone(),
            power: self.status().power().unwrap_or_default(),
        })
    }

    pub(super) async fn boot(&mut self, op: &Op<'_>) -> Result<()> {
        let spec = self.spec(op).await?;
        let id = server::create(&spec, op).await?;
        self.exists_as(&id, op);

        let booted = async {
            let booted = server::finish_boot(&id, &spec, op).await?;
            networks::complete(&mut self.network, booted.ports);
            self.absorb(&booted.server, op).await
        };
        let booted = booted.await;
        let cleared = server::clear_mark(&id, &op.despite_interruption()).await;
        booted.and(cleared)?;
        // Nova's reply to a change has the time of the one before. The time is not worth a taint.
        if let Ok(server) = server::get(&id, op).await {
            self.updated = go_time(&server.updated);
        }
        Ok(())
    }
}
