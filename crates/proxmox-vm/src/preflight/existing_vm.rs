//! What keeps a VM from taking a change.

use slipway_api::{Error, Result};
use slipway_proxmox::{Config, Snapshot, VolumeId};
use slipway_wait::Deadline;

use super::rules::{
    absent_boot_device, awaited_restart, explain_boot_device, forbidden_removal, needs_a_look,
    shrinking_disk,
};
use super::storages::{Need, first_unmet, need_of_seed, needs_of};
use crate::caller::VmCaller;
use crate::change::{anchor, storage_map};
use crate::cluster::ProxmoxCluster;
use crate::config::Drive;
use crate::edit::{ConfigEdit, keys_needing_restart};
use crate::machine::Machine;
use crate::model::{VmRecord, VmSpec};
use crate::ownership::{Owner, owner};

impl ProxmoxCluster {
    /// Why [`change_vm`](Self::change_vm) would fail, if that shows without a write.
    pub async fn obstacle_to_change(
        &self,
        spec: &VmSpec,
        record: &VmRecord,
        caller: &dyn VmCaller,
    ) -> Result<Option<String>> {
        let spec = &VmSpec { id: Some(record.identity.id), ..spec.clone() };
        let found = Machine::find(self, caller, record.identity.id).await?;
        let found = found.filter(|(_, seen)| owner(&record.identity, seen) == Owner::Us);
        let Some((mut machine, mut seen)) = found else { return Ok(None) };
        machine.correct_stale_entries(&mut seen).await?;
        machine.running = record.running;
        match spec.edit(&seen.config) {
            Ok(edit) => machine.obstacle(spec, record, &seen, &edit).await,
            // What is in the way may be gone by the time of the change.
            Err(_) => Ok(None),
        }
    }
}

impl Machine<'_> {
    pub async fn preflight(
        &mut self,
        spec: &VmSpec,
        record: &VmRecord,
        seen: &Snapshot,
        edit: &ConfigEdit,
        deadline: &Deadline,
    ) -> Result<()> {
        let is_running = self.is_running(deadline).await?;
        let migrates = self.is_leaving(spec, record);
        let stops_first = is_running && (edit.steps.offline.is_some() || !spec.should_run());
        let restarts = is_running
            && spec.should_run()
            && spec.restart.is_allowed
            && (stops_first || !keys_needing_restart(&seen.config, edit).is_empty());
        let disturbs_first = stops_first || !edit.steps.unplug.is_empty();
        let changes = edit.before.changes_to(&edit.after);

        let check = || async {
            let mut why = self.obstacle(spec, record, seen, edit).await?;
            // Not in the plan: this same apply may be what brings the files.
            if why.is_none() && (disturbs_first || restarts || migrates) {
                let node = if migrates { &spec.node } else { &self.qemu.node };
                why = self.missing_file(node, edit, restarts || migrates).await?;
            }
            match why {
                Some(why) => Err(Error::refused(why)),
                None if disturbs_first && !migrates && edit.before != edit.after => {
                    self.qemu.dry_run(changes.clone()).await
                }
                None => Ok(()),
            }
        };
        self.retry(deadline, "show whether it can take the change").run(check).await
    }

    /// Why the edit cannot work, if that shows without a write.
    async fn obstacle(
        &self,
        spec: &VmSpec,
        record: &VmRecord,
        seen: &Snapshot,
        edit: &ConfigEdit,
    ) -> Result<Option<String>> {
        if !needs_a_look(spec, record, edit) {
            return Ok(None);
        }
        let is_running = self.running == Some(true);
        let stays_up = is_running && spec.should_run() && edit.steps.offline.is_none();
        let why = forbidden_removal(record, &seen.config, edit)
            .or_else(|| absent_boot_device(edit).map(explain_boot_device))
            .or_else(|| shrinking_disk(edit))
            .or_else(|| awaited_restart(seen, edit).filter(|_| stays_up));
        if why.is_some() {
            return Ok(why);
        }
        if let Some(why) = self.unfit_node(spec, record, seen, edit).await? {
            return Ok(Some(why));
        }
        if !is_running && let Some(why) = self.lost_disk(&seen.config, edit).await? {
            return Ok(Some(why));
        }
        self.disk_in_snapshot(spec, record, &seen.config, edit).await
    }

    async fn unfit_node(
        &self,
        spec: &VmSpec,
        record: &VmRecord,
        seen: &Snapshot,
        edit: &ConfigEdit,
    ) -> Result<Option<String>> {
        let client = &self.cluster.client;
        let mut needs = needs_of(edit);
        if !self.is_leaving(spec, record) {
            needs.extend(need_of_seed(edit).filter(|_| !edit.steps.unplug.is_empty()));
            return first_unmet(client, &self.qemu.node, &needs).await;
        }
        let listing = self.cluster.listing(false).await?;
        if let Some(why) = anchor(spec, record, edit, &seen.live, &listing) {
            return Ok(Some(format!("it cannot migrate: {why}")));
        }
        let mapped = storage_map(&seen.config, &edit.steps.moves);
        for slot in seen.live.keys() {
            let Some(drive) = Drive::at(&seen.live, slot) else { continue };
            let storage = &drive.volume.storage;
            if !drive.holds_iso() && (listing.is_shared(storage) || !mapped.contains_key(storage)) {
                needs.push(Need::disk(slot, storage));
            }
        }
        needs.extend(need_of_seed(edit));
        first_unmet(client, &spec.node, &needs).await
    }

    /// Only the user can tell which unused volume has its data.
    async fn lost_disk(&self, config: &Config, edit: &ConfigEdit) -> Result<Option<String>> {
        for slot in edit.reshaped_slots() {
            let Some(drive) = Drive::at(config, slot) else { continue };
            if !self.is_missing(&drive).await? {
                continue;
            }
            let mut why = format!("{slot} names the volume {}, which does not exist", drive.volume);
            for key in config.keys().filter(|key| key.starts_with("unused")) {
                let (id, volume) = (self.qemu.id, config.get(key).unwrap_or_default());
                why += &format!(
                    ". If its data is {key}, run `qm set {id} --{slot} {volume}` on {} and apply again",
                    self.qemu.node
                );
            }
            return Ok(Some(why));
        }
        Ok(None)
    }

    /// The server deletes no volume that a snapshot holds, and a move ends by deleting one.
    async fn disk_in_snapshot(
        &self,
        spec: &VmSpec,
        record: &VmRecord,
        config: &Config,
        edit: &ConfigEdit,
    ) -> Result<Option<String>> {
        // A migration takes some snapshots along.
        let moved = edit.steps.moves.iter().filter(|_| !self.is_leaving(spec, record));
        let deleted = edit.steps.unplug.iter().filter(|_| spec.deletes_removed_disks);
        let doomed: Vec<_> = (moved.map(|step| &step.slot).chain(deleted))
            .filter_map(|slot| Some((slot, Drive::at(config, slot)?)))
            .filter(|(_, drive)| !drive.is_cdrom && drive.is_owned_by(self.qemu.id))
            .collect();
        let Some(name) = config.get("parent").filter(|_| !doomed.is_empty()) else {
            return Ok(None);
        };
        let then = self.qemu.config_at(name).await?;
        let held: Vec<_> = then.keys().filter_map(|slot| Drive::at(&then, slot)).collect();
        let found =
            doomed.iter().find(|(_, drive)| held.iter().any(|it| it.volume == drive.volume));
        Ok(found.map(|(slot, _)| {
            format!("{slot} cannot be moved or destroyed while the snapshot {name:?} holds it. Delete the snapshot first")
        }))
    }

    /// An image or a volume that the edit names. A VM that `boots` needs the ISOs that it has, too.
    async fn missing_file(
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
