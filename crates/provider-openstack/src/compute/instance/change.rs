//! From the arguments to a change or a deletion.

use slipway_api::Result;
use slipway_openstack_server::lookup;
use slipway_openstack_server::server::{
    self, ResizeConfirmation, ServerDeletion, ServerProperties, ServerWarning,
};

use super::Instance;
use crate::fields::{filled, text};
use crate::history::{is_final_destroy, is_imported};
use crate::managed::Placed;
use crate::operation::Op;

impl Instance {
    fn properties(&self) -> ServerProperties {
        ServerProperties {
            name: self.name.clone(),
            flavor_id: text(&self.flavor_id).to_owned(),
            power: self.status().power(),
            metadata: self.metadata.clone(),
            tags: self.tags.0.clone(),
            security_groups: self.security_groups.clone().map(|it| it.0),
            admin_password: filled(&self.admin_pass).map(Into::into),
        }
    }

    pub(super) async fn alter(&mut self, prior: &Self, op: &Op<'_>) -> Result<()> {
        let actual = server::get(prior.id(), op).await?;
        if self.flavor_id.is_none() {
            self.flavor_id = Some(lookup::flavor_id(text(&self.flavor_name), op).await?);
        }
        let mut wanted = self.properties();
        // An import cannot learn the password, so the written one is taken to be in force.
        if is_imported(op.cx) {
            wanted.admin_password = None;
        }
        let confirmation = match &self.vendor_options {
            Some(options) if options.ignore_resize_confirmation => ResizeConfirmation::ByTheCloud,
            _ => ResizeConfirmation::ByUs,
        };
        let actual = server::change(actual, &prior.properties(), &wanted, confirmation, op).await?;
        self.absorb(&actual, op).await
    }

    pub(super) async fn destroy(&self, op: &Op<'_>) -> Result<()> {
        let mut how = ServerDeletion {
            stops_first: self.stop_before_destroy,
            is_forced: self.force_delete,
            ..ServerDeletion::default()
        };
        // The server's successor may need them.
        if !is_final_destroy(op.cx) {
            let borrowed = self.block_device.iter().filter(|it| it.is_borrowed());
            how.spared_volumes = borrowed.map(|it| it.uuid.clone()).collect();
        }
        if self.vendor_options.as_ref().is_some_and(|it| it.detach_ports_before_destroy) {
            how.detached_ports = self.network.iter().filter_map(|it| it.spec().port_id).collect();
        }
        let mut warnings = Vec::new();
        let outcome = server::delete(self.id(), &how, &mut warnings, op).await;
        for warning in warnings {
            match warning {
                ServerWarning::VolumeSpared { id } => op.warn(
                    "A volume was kept",
                    format!(
                        "Volume {id} has `delete_on_termination`, but it existed before the \
                         server, and the server is being replaced. The volume was kept so that \
                         the replacement can use it."
                    ),
                ),
                ServerWarning::NotStopped { cause } => op.warn(
                    format!("Server {} did not shut down before it was deleted", self.name),
                    cause.message,
                ),
            }
        }
        outcome
    }
}
