//! Finds what makes an update bound to fail, before anything is stopped, detached or deleted for it.
//! The plan asks, and the apply asks again.

use slipway_api::Result;
use slipway_proxmox::{Config, Snapshot, VolumeId};
use slipway_wait::Deadline;

use super::devices::volume::{Drive, gibibytes_like};
use super::machine::{Machine, refusal};
use super::migrate::{anchor, storage_map};
use super::reshape::{explain_shrinking, reshaped_slots};
use super::seed::is_seed;
use super::storages::{Need, first_unmet, need_of_seed, needs_of};
use super::translate::Edit;
use super::{Vm, effects};

pub fn is_protected(config: &Config) -> bool {
    config.get("protection") == Some("1")
}

pub fn removed_drive<'e>(current: &Config, edit: &'e Edit) -> Option<&'e String> {
    edit.steps.unplug.iter().find(|slot| Drive::at(current, slot).is_some())
}

/// Protection gives way only if the plan shows it being turned off.
pub fn forbidden_removal(prior: &Vm, current: &Config, edit: &Edit) -> Option<String> {
    let is_lifted = prior.protection == Some(true) && !is_protected(&edit.after);
    let slot = removed_drive(current, edit).filter(|_| is_protected(current) && !is_lifted)?;
    Some(format!(
        "it is protected, and the change removes or replaces the drive {slot}. Undo that change, \
         or set `protection = false` with it"
    ))
}

/// A device in `boot_order` that the VM will not have. An order that is not written does no harm.
pub fn absent_boot_device<'v>(wanted: &'v Vm, edit: &Edit) -> Option<&'v str> {
    let order = |config: &Config| config.property("boot", "order");
    let is_written = order(&edit.before) != order(&edit.after);
    let mut slots = wanted.boot_order.iter().flatten().map(|slot| &**slot);
    slots.find(|slot: &&str| {
        let is_imported = edit.steps.ssh_imports.iter().any(|import| import.slot == *slot);
        !edit.after.has(slot) && !is_imported && (is_written || edit.steps.unplug.contains(*slot))
    })
}

pub fn explain_boot_device(slot: &str) -> String {
    format!(
        "the boot order names {slot}, and the VM will have no device {slot}. Take it out of the order"
    )
}

/// Whether the server has anything to say about the edit that the state does not.
pub fn needs_a_look(wanted: &Vm, prior: &Vm, edit: &Edit) -> bool {
    wanted.node_name != prior.node_name
        || edit.steps.offline.is_some()
        || !edit.steps.unplug.is_empty()
        || !reshaped_slots(edit).is_empty()
        || !needs_of(edit).is_empty()
        || absent_boot_device(wanted, edit).is_some()
}

/// Found after the plan, if the disk was grown by hand.
fn shrinking_disk(edit: &Edit) -> Option<String> {
    edit.steps.sizes.iter().find_map(|step| {
        let (slot, size) = (&step.slot, step.gibibytes);
        let current = gibibytes_like(step.now?, Some(size));
        (current > size).then(|| explain_shrinking(slot, current, size))
    })
}

/// The server acts on what is in force, and an earlier change to that is still pending.
fn awaited_restart(seen: &Snapshot, edit: &Edit) -> Option<String> {
    let way_out = "Stop and start the VM through Proxmox first";
    if let Some(slot) = effects::unplugged_boot_disk(&seen.live, edit) {
        return Some(format!("{slot} is a boot disk until the next start. {way_out}"));
    }
    let volume = |config, slot| Drive::at(config, slot).map(|drive| drive.volume);
    let mut slots = reshaped_slots(edit).into_iter();
    let slot = slots.find(|slot| volume(&seen.live, *slot) != volume(&seen.config, *slot))?;
    Some(format!(
        "{slot} is attached only at the next start, and cannot move or grow until then. {way_out}"
    ))
}

impl Machine<'_> {
    pub async fn preflight(
        &mut self,
        wanted: &Vm,
        prior: &Vm,
        seen: &Snapshot,
        edit: &Edit,
        deadline: &Deadline,
    ) -> Result<()> {
        let is_running = self.is_running(deadline).await?;
        let migrates = self.is_leaving(wanted, prior);
        let stops_first = is_running && (edit.steps.offline.is_some() || !wanted.should_run());
        let restarts = is_running
            && wanted.should_run()
            && wanted.reboot_after_update
            && (stops_first || !effects::keys_needing_restart(&seen.config, edit).is_empty());
        let disturbs_first = stops_first || !edit.steps.unplug.is_empty();
        let changes = edit.before.changes_to(&edit.after);

        let check = || async {
            let mut why = self.obstacle(wanted, prior, seen, edit).await?;
            // Not in the plan: this same apply may be what brings the files.
            if why.is_none() && (disturbs_first || restarts || migrates) {
                let node = if migrates { &wanted.node_name } else { &self.qemu.node };
                why = self.missing_file(node, edit, restarts || migrates).await?;
            }
            match why {
                Some(why) => Err(refusal(why)),
                None if disturbs_first && !migrates && edit.before != edit.after => {
                    self.qemu.dry_run(changes.clone()).await
                }
                None => Ok(()),
            }
        };
        self.retry(deadline, "show whether it can take the change").run(check).await
    }

    /// Why the edit cannot work, if that shows without a write.
    pub async fn obstacle(
        &self,
        wanted: &Vm,
        prior: &Vm,
        seen: &Snapshot,
        edit: &Edit,
    ) -> Result<Option<String>> {
        if !needs_a_look(wanted, prior, edit) {
            return Ok(None);
        }
        let is_running = self.running == Some(true);
        let stays_up = is_running && wanted.should_run() && edit.steps.offline.is_none();
        let why = forbidden_removal(prior, &seen.config, edit)
            .or_else(|| absent_boot_device(wanted, edit).map(explain_boot_device))
            .or_else(|| shrinking_disk(edit))
            .or_else(|| awaited_restart(seen, edit).filter(|_| stays_up));
        if why.is_some() {
            return Ok(why);
        }
        if let Some(why) = self.unfit_node(wanted, prior, seen, edit).await? {
            return Ok(Some(why));
        }
        if !is_running && let Some(why) = self.lost_disk(&seen.config, edit).await? {
            return Ok(Some(why));
        }
        self.disk_in_snapshot(wanted, prior, &seen.config, edit).await
    }

    async fn unfit_node(
        &self,
        wanted: &Vm,
        prior: &Vm,
        seen: &Snapshot,
        edit: &Edit,
    ) -> Result<Option<String>> {
        let client = &self.proxmox.client;
        let mut needs = needs_of(edit);
        if !self.is_leaving(wanted, prior) {
            needs.extend(need_of_seed(wanted, edit).filter(|_| !edit.steps.unplug.is_empty()));
            return first_unmet(client, &self.qemu.node, &needs).await;
        }
        let listing = self.proxmox.listing.get(client, false).await?;
        if let Some(why) = anchor(wanted, prior, &seen.live, &listing) {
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
        needs.extend(need_of_seed(wanted, edit));
        first_unmet(client, &wanted.node_name, &needs).await
    }

    /// Only the user can tell which unused volume has its data.
    async fn lost_disk(&self, config: &Config, edit: &Edit) -> Result<Option<String>> {
        for slot in reshaped_slots(edit) {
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
        wanted: &Vm,
        prior: &Vm,
        config: &Config,
        edit: &Edit,
    ) -> Result<Option<String>> {
        // A migration takes some snapshots along.
        let moved = edit.steps.moves.iter().filter(|_| !self.is_leaving(wanted, prior));
        let deleted = edit.steps.unplug.iter().filter(|_| wanted.delete_removed_disks);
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
    async fn missing_file(&self, node: &str, edit: &Edit, boots: bool) -> Result<Option<String>> {
        for slot in edit.after.keys() {
            let Some(drive) = Drive::at(&edit.after, slot) else { continue };
            let is_new = Drive::at(&edit.before, slot).is_none_or(|old| old.volume != drive.volume);
            let is_named = match drive.holds_iso() {
                true => (is_new || boots) && !is_seed(&drive.volume),
                false => is_new && !drive.is_unallocated() && !drive.volume.storage.is_empty(),
            };
            let image = edit.after.property(slot, "import-from");
            let image = image.and_then(|image| image.parse::<VolumeId>().ok());
            if let Some(file) = image.or(is_named.then_some(drive.volume))
                && self.proxmox.client.is_volume_missing(node, &file).await?
            {
                return Ok(Some(format!("{slot} needs {file}, which does not exist on {node}")));
            }
        }
        Ok(None)
    }
}
