//! What keeps a VM from being created.

use slipway_api::Result;

use super::rules::{absent_boot_device, explain_boot_device};
use super::storages::{Need, first_unmet, need_of_seed, needs_of};
use crate::cluster::ProxmoxCluster;
use crate::config::{Drive, gibibytes_like};
use crate::disks::explain_shrinking;
use crate::model::VmSpec;

impl ProxmoxCluster {
    /// Why the node's storages cannot take a new VM's volumes, in whatever format.
    pub async fn obstacle_on_storages(&self, spec: &VmSpec) -> Result<Option<String>> {
        let needs = match &spec.source {
            // The rest of its wanted config may describe what it is going to inherit.
            Some(source) => {
                source.storage.iter().map(|storage| Need::disk("the clone", storage)).collect()
            }
            None => {
                let Ok(edit) = spec.blank() else { return Ok(None) };
                let disks = needs_of(&edit).into_iter().map(Need::in_any_format);
                Vec::from_iter(disks.chain(need_of_seed(&edit)))
            }
        };
        first_unmet(&self.client, &spec.node, &needs).await
    }

    /// Why a clone of the source cannot become the wanted VM. `must_inherit_boot_device` says that
    /// the boot order names a device that only the source can bring.
    ///
    /// The listing has the size of the source's boot disk, so its config is read only on suspicion.
    pub async fn obstacle_in_source(
        &self,
        spec: &VmSpec,
        must_inherit_boot_device: bool,
    ) -> Option<String> {
        let source = spec.source.as_ref()?;
        let listing = self.listing(false).await.unwrap_or_default();
        let found = match source.pick(&listing.guests, &spec.node) {
            // A source that is not there yet may be made before the clone is.
            Ok(found) => found?,
            Err(why) => return Some(why),
        };
        let disks = spec.config.disks();
        let sizes = || disks.iter().filter_map(|disk| Some((&disk.slot, disk.capacity.exact()?)));
        if !must_inherit_boot_device
            && sizes().all(|(_, size)| size >= gibibytes_like(found.maxdisk, Some(size)))
        {
            return None;
        }
        let config = self.client.qemu(&found.node, found.vmid).snapshot().await.ok()?.live;
        if must_inherit_boot_device
            && let Ok(edit) = spec.edit(&config)
            && let Some(slot) = absent_boot_device(&edit)
        {
            return Some(explain_boot_device(slot));
        }
        sizes().find_map(|(slot, size)| {
            let bytes = Drive::at(&config, slot).and_then(|drive| drive.bytes);
            let inherited = gibibytes_like(bytes.unwrap_or_default(), Some(size));
            let disk = format!("{slot} of the source");
            (size < inherited).then(|| explain_shrinking(&disk, inherited, size))
        })
    }
}
