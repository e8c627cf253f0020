//! What keeps a VM from being created.

use slipway_api::Result;
use slipway_proxmox::Config;

use super::rules::{absent_boot_device, conflict, explain_boot_device};
use super::storages::{Need, first_unmet, need_of_seed, needs_of};
use crate::caller::{VmCaller, VmWarning};
use crate::cluster::ProxmoxCluster;
use crate::config::Drive;
use crate::create::{ClonePreview, Original, too_large_disk, volumes_of};
use crate::edit::ConfigEdit;
use crate::model::{CloneSpec, VmSpec};

impl ProxmoxCluster {
    /// Why the node cannot take a VM that is to replace another, whose formats `spec` may still have.
    pub async fn obstacle_to_successor(&self, spec: &VmSpec) -> Result<Option<String>> {
        let (client, node, nothing) = (&self.client, &spec.node, Config::default());
        let edit = spec.blank().unwrap_or(ConfigEdit::between(nothing.clone(), nothing.clone()));
        let needs = match &spec.source {
            // The rest of its wanted config may describe what it is going to inherit.
            Some(source) => {
                source.storage.iter().map(|storage| Need::disk("the clone", storage)).collect()
            }
            None => {
                let disks = needs_of(&edit).into_iter().map(Need::in_any_format);
                Vec::from_iter(disks.chain(need_of_seed(&edit)))
            }
        };
        match first_unmet(client, node, &needs).await? {
            None => self.unfit_node(node, spec, [&nothing; 2], &edit.after).await,
            why => Ok(why),
        }
    }

    /// Why the node or its storages cannot take a blank VM, whose first config is `edit`.
    pub async fn obstacle_to_blank(&self, spec: &VmSpec, edit: &ConfigEdit) -> Option<String> {
        let listing = self.listing(false).await.ok()?;
        let mut needs = needs_of(edit);
        // A storage that is not listed may come with this same apply.
        needs.retain(|need| need.is_listed_in(&listing) && !need.is_met_in(&listing, &spec.node));
        match first_unmet(&self.client, &spec.node, &needs).await.ok()? {
            None => self.unfit_for_new(spec, &edit.after).await.ok()?,
            why => why,
        }
    }

    /// Its bridges are not looked at: they may come with this same apply.
    async fn unfit_for_new(&self, spec: &VmSpec, wanted: &Config) -> Result<Option<String>> {
        let nothing = Config::default();
        match self.lacking_cpu_model(&spec.node, &nothing, wanted).await? {
            None if spec.should_run() => self.lacking_cpus(&spec.node, &nothing, wanted).await,
            why => Ok(why),
        }
    }

    /// Why a clone of the source cannot become the wanted VM. Unless `spec` `is_complete`, only
    /// its sizes count. The create looks again before it makes anything.
    pub async fn obstacle_in_source(
        &self,
        spec: &VmSpec,
        is_complete: bool,
        caller: &dyn VmCaller,
    ) -> Option<String> {
        let source = spec.source.as_ref()?;
        let listing = self.listing(false).await.unwrap_or_default();
        let found = match source.pick(&listing.guests, &spec.node) {
            // A source that is not there yet, or not as it will be, comes before the clone.
            Ok(found) => found.filter(|found| !self.known_vms.is_to_change(found))?,
            Err(why) => return Some(why),
        };
        let config = self.source_config(found).await.ok()?;
        if !is_complete {
            return too_large_disk(spec, &config);
        }
        let original = Original { node: &found.node, config: &config };
        let clone = match self.preview_clone(spec, source, &original).await.ok()? {
            Ok(clone) => clone,
            Err(why) => return Some(why),
        };
        for slot in clone.replaced_firmware() {
            caller.warn(VmWarning::FirmwareNotInherited { label: spec.label(), slot });
        }
        None
    }

    /// The inner error says why the clone cannot work.
    pub(crate) async fn preview_clone(
        &self,
        spec: &VmSpec,
        source: &CloneSpec,
        original: &Original<'_>,
    ) -> Result<Result<ClonePreview, String>> {
        let listing = self.listing(false).await?;
        let clone = match ClonePreview::of(spec, source, original, &listing) {
            Ok(clone) => clone,
            refused => return Ok(refused),
        };
        let mut why = (absent_boot_device(&clone.edit).map(explain_boot_device))
            .or_else(|| conflict(spec, &clone.edit, &[]));
        if why.is_none() {
            let mut needs = needs_of_clone(&clone);
            needs.retain(|need| !need.is_met_in(&listing, &spec.node));
            why = first_unmet(&self.client, &spec.node, &needs).await?;
        }
        if why.is_none() {
            why = self.unfit_for_new(spec, &clone.edit.after).await?;
        }
        if why.is_none() && original.node != spec.node {
            why = self.iso_left_behind(spec, &clone).await?;
        }
        Ok(why.map_or(Ok(clone), Err))
    }

    /// One that the configuration names may come with this same apply.
    async fn iso_left_behind(&self, spec: &VmSpec, clone: &ClonePreview) -> Result<Option<String>> {
        let named = spec.edit(&Config::default()).map(|edit| edit.after).unwrap_or_default();
        let inherited = |slot: &&String| clone.keeps_iso(slot) && !named.has(slot);
        for slot in clone.landing.local_media.iter().filter(inherited) {
            let iso = Drive::at(&clone.config, slot).filter(Drive::holds_iso);
            let Some(Drive { volume, .. }) = iso else { continue };
            if self.client.is_volume_missing(&spec.node, &volume).await? {
                return Ok(Some(format!(
                    "{slot} of the source holds {volume}, which does not exist on {}. Upload \
                     the ISO to that node, or eject it from the source",
                    spec.node
                )));
            }
        }
        Ok(None)
    }
}

/// Where each volume arrives, and where it is wanted.
fn needs_of_clone(ClonePreview { config, edit, landing }: &ClonePreview) -> Vec<Need> {
    let arriving = volumes_of(config).map(|(slot, drive)| {
        let storage = &drive.volume.storage;
        Need::disk(slot, landing.storages.get(storage).unwrap_or(storage))
    });
    let moved = landing.moves.iter().map(|step| Need::disk(&step.slot, &step.storage));
    needs_of(edit).into_iter().chain(need_of_seed(edit)).chain(arriving).chain(moved).collect()
}
