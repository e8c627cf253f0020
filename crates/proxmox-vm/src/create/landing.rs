//! Takes a clone from its source's node and storages to its own.

use slipway_api::Result;
use slipway_proxmox::{Config, Params, Resources};

use super::preview::ClonePreview;
use crate::change::StorageMap;
use crate::config::Drive;
use crate::edit::{ConfigEdit, DiskMove};
use crate::machine::Machine;
use crate::model::VmSpec;
use crate::preflight::holds_only_raw;

/// The drives that a clone gets a volume of its own for.
pub(crate) fn volumes_of(config: &Config) -> impl Iterator<Item = (&str, Drive)> {
    let drives = config.keys().filter_map(|slot| Some((slot, Drive::at(config, slot)?)));
    drives.filter(|(slot, drive)| {
        !(drive.volume.storage.is_empty() || drive.holds_iso() || slot.starts_with("unused"))
    })
}

#[derive(Default)]
pub(crate) struct Landing {
    /// Before a migration, which changes the format of no stopped VM's volume.
    conversions: Vec<DiskMove>,
    /// The slots whose medium would block a migration.
    pub local_media: Vec<String>,
    pub storages: StorageMap,
    /// On its node, for the volumes that no migration takes along.
    pub moves: Vec<DiskMove>,
}

impl Landing {
    /// `later` is the clone's storage, if only its own `node` has that.
    pub(super) fn of(
        config: &Config,
        edit: &ConfigEdit,
        later: Option<&str>,
        node: &str,
        listing: &Resources,
    ) -> Self {
        let mut landing = Self::default();
        let step = |slot: &str, storage: &str, format: Option<&str>| DiskMove {
            slot: slot.into(),
            storage: storage.into(),
            format: format.map(str::to_owned),
        };
        for (slot, drive) in volumes_of(config) {
            let from = &drive.volume.storage;
            if !listing.is_local(from) {
                let goes_elsewhere = edit.steps.unplug.contains(slot)
                    || edit.steps.moves.iter().any(|step| step.slot == slot);
                let to = later.filter(|_| !goes_elsewhere);
                landing.moves.extend(to.map(|to| step(slot, to, None)));
                continue;
            }
            let instead = || stand_in(from, config, edit).filter(|_| listing.lacks(node, from));
            let Some(to) = later.map(str::to_owned).or_else(instead) else { continue };
            if drive.format != "raw" && listing.kind_of(&to).is_some_and(holds_only_raw) {
                landing.conversions.push(step(slot, from, Some("raw")));
            }
            landing.storages.insert(from.clone(), to);
        }
        landing.local_media =
            Drive::local_media(config, listing).map(|(slot, _)| slot.to_owned()).collect();
        landing
    }
}

/// Where the volumes of a storage go that the other node lacks: where one of them is wanted, or
/// else where any other volume is.
fn stand_in(storage: &str, config: &Config, edit: &ConfigEdit) -> Option<String> {
    let is_from_there = |step: &&DiskMove| {
        Drive::at(config, &step.slot).is_some_and(|drive| drive.volume.storage == storage)
    };
    let moves = edit.steps.moves.iter().filter(is_from_there).chain(&edit.steps.moves);
    let new = volumes_of(&edit.after).filter(|(_, drive)| drive.is_unallocated());
    let new = new.map(|(_, drive)| drive.volume.storage);
    moves.map(|step| step.storage.clone()).chain(new).find(|wanted| wanted != storage)
}

impl ClonePreview {
    /// Whether the wanted VM still has the ISO that the slot inherits.
    pub fn keeps_iso(&self, slot: &str) -> bool {
        self.config.property(slot, "file") == self.edit.after.property(slot, "file")
    }
}

impl Machine<'_> {
    /// Without a preview, the clone keeps its storages.
    pub(super) async fn land(&mut self, spec: &VmSpec, clone: Option<&ClonePreview>) -> Result<()> {
        let is_away = self.qemu.node != spec.node;
        let Some(clone @ ClonePreview { config, landing, .. }) = clone else {
            return if is_away { self.migrate(spec, &StorageMap::new()).await } else { Ok(()) };
        };
        if is_away {
            for step in &landing.conversions {
                self.move_disk(step, spec).await?;
            }
            let slots = || landing.local_media.iter().map(String::as_str);
            self.fill_drives(spec, config, slots().map(|slot| (slot, "none,media=cdrom"))).await?;
            self.migrate(spec, &landing.storages).await?;
            let kept = slots().filter(|slot| clone.keeps_iso(slot));
            let kept = kept.filter_map(|slot| Some((slot, config.get(slot)?)));
            self.fill_drives(spec, config, kept).await?;
        }
        for step in &landing.moves {
            self.move_disk(step, spec).await?;
        }
        Ok(())
    }

    /// Changes the media of CD-ROM drives, and leaves the boot order as it is in `config`.
    async fn fill_drives<'c>(
        &mut self,
        spec: &VmSpec,
        config: &Config,
        media: impl Iterator<Item = (&'c str, &'c str)>,
    ) -> Result<()> {
        let deadline = self.caller.deadline(spec.timeouts.configure);
        for (slot, medium) in Vec::from_iter(media) {
            self.set(Params::new().with(slot, medium), &deadline).await?;
            self.restore_boot_order(config, [slot].into_iter(), &deadline).await?;
        }
        Ok(())
    }
}
