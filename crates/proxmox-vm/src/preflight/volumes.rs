//! What keeps a change from touching a VM's volumes.

use slipway_api::Result;
use slipway_proxmox::{Config, Resources, VolumeId};

use crate::change::{StorageMap, storage_map};
use crate::config::Drive;
use crate::edit::ConfigEdit;
use crate::machine::Machine;
use crate::model::{VmRecord, VmSpec};

impl Machine<'_> {
    /// Only the user can tell which unused volume has its data.
    pub(super) async fn lost_disk(
        &self,
        config: &Config,
        edit: &ConfigEdit,
    ) -> Result<Option<String>> {
        for slot in edit.reshaped_slots() {
            let Some(drive) = Drive::at(config, slot) else { continue };
            if !self.is_missing(&drive).await? {
                continue;
            }
            let mut why =
                format!("{slot} refers to the volume {}, which does not exist", drive.volume);
            for key in config.keys().filter(|key| key.starts_with("unused")) {
                let (id, volume) = (self.qemu.id, config.get(key).unwrap_or_default());
                why += &format!(
                    ". If the disk's data is in {key}, run `qm set {id} --{slot} {volume}` on \
                     {} and apply again",
                    self.qemu.node
                );
            }
            return Ok(Some(why));
        }
        Ok(None)
    }

    /// Unlike an image, a volume under the VM's own ID cannot come with the same apply.
    pub(super) async fn absent_own_volume(&self, edit: &ConfigEdit) -> Result<Option<String>> {
        for (slot, drive) in Drive::disks_of(&edit.after, self.qemu.id) {
            let held = Drive::at(&edit.before, slot).map(|old| old.volume);
            if held.as_ref() == Some(&drive.volume) || !self.is_missing(&drive).await? {
                continue;
            }
            let advice = held.map(|held| {
                format!(
                    ". The slot now holds {held}. Name that volume, or leave the volume's name out"
                )
            });
            let advice = advice.unwrap_or_default();
            return Ok(Some(format!(
                "{slot} needs {}, which does not exist{advice}",
                drive.volume
            )));
        }
        Ok(None)
    }

    /// A move ends by deleting a volume, which neither a snapshot nor another VM may need.
    pub(super) async fn disk_in_use(
        &self,
        spec: &VmSpec,
        record: &VmRecord,
        config: &Config,
        edit: &ConfigEdit,
    ) -> Result<Option<String>> {
        // A volume that a migration takes to its new storage brings its snapshots along.
        let carried = match self.is_leaving(spec, record) {
            true => {
                let listing = self.cluster.listing(false).await?;
                let mut map = storage_map(config, &edit.steps.moves, &spec.node, &listing);
                map.retain(|storage, _| !listing.is_shared(storage));
                map
            }
            false => StorageMap::new(),
        };
        let moved = edit.steps.moves.iter().filter(|step| {
            Drive::at(config, &step.slot).is_none_or(|it| !carried.contains_key(&it.volume.storage))
        });
        let deleted = edit.steps.unplug.iter().filter(|_| spec.deletes_removed_disks);
        let doomed: Vec<_> = (moved.map(|step| &step.slot).chain(deleted))
            .filter_map(|slot| Some((slot, Drive::at(config, slot)?)))
            .filter(|(_, drive)| !drive.is_cdrom && drive.is_owned_by(self.qemu.id))
            .collect();
        for (slot, drive) in doomed.iter().filter(|_| self.running != Some(true)) {
            if let Some((other, _)) = self.running_user(&drive.volume).await? {
                return Ok(Some(format!(
                    "{slot} cannot be moved or destroyed while VM {} is running and uses the same \
                     volume. Stop that VM first",
                    other.id
                )));
            }
        }
        if doomed.is_empty() {
            return Ok(None);
        }
        let is_doomed = |held: &Drive| doomed.iter().any(|(_, drive)| drive.volume == held.volume);
        Ok(self.qemu.snapshot_configs().await?.iter().find_map(|(name, config)| {
            let (slot, _) = Drive::disks_of(config, self.qemu.id).find(|(_, it)| is_doomed(it))?;
            Some(format!(
                "{slot} cannot be moved or destroyed while the snapshot {name:?} holds it. Delete \
                 the snapshot first"
            ))
        }))
    }

    /// Only qcow2 images, and only while the VM is stopped, take their snapshots to another node.
    /// What ZFS and Btrfs can depends on replication, and is left to the server.
    pub(super) async fn local_snapshot(
        &self,
        listing: &Resources,
        is_live: bool,
    ) -> Result<Option<String>> {
        let stays = |drive: &Drive| {
            let mut storages = listing.storages.iter();
            let storage = storages.find(|listed| listed.storage == drive.volume.storage);
            storage.is_some_and(|it| !it.shared && !matches!(&*it.plugintype, "zfspool" | "btrfs"))
                && (is_live || drive.format != "qcow2")
        };
        Ok(self.qemu.snapshot_configs().await?.iter().find_map(|(name, config)| {
            let disk = Drive::disks_of(config, self.qemu.id).find(|(_, it)| stays(it));
            let (slot, drive) = disk.or_else(|| Drive::local_media(config, listing).next())?;
            let kind = if drive.is_cdrom { "cdrom" } else { "disk" };
            Some(format!(
                "the snapshot {name:?} holds the local {kind} {slot}. Delete the snapshot first"
            ))
        }))
    }

    /// An image or a volume that the edit names. A VM that `boots` needs the ISOs that it has, too.
    pub(super) async fn missing_file(
        &self,
        node: &str,
        edit: &ConfigEdit,
        boots: bool,
    ) -> Result<Option<String>> {
        for slot in edit.after.keys() {
            let Some(drive) = Drive::at(&edit.after, slot) else { continue };
            let is_new = Drive::at(&edit.before, slot).is_none_or(|old| old.volume != drive.volume);
            let is_named = match drive.holds_iso() {
                true => (is_new || boots) && !drive.is_seed(),
                false => is_new && !drive.is_unallocated() && !drive.volume.storage.is_empty(),
            };
            let image = edit.after.property(slot, "import-from");
            let image = image.and_then(|image| image.parse::<VolumeId>().ok());
            if let Some(file) = image.or(is_named.then_some(drive.volume))
                && self.cluster.client.is_volume_missing(node, &file).await?
            {
                return Ok(Some(format!("{slot} needs {file}, which does not exist on {node}")));
            }
        }
        Ok(None)
    }
}
