//! Pending entries that a move or a resize has outdated. At its next start such a VM would get back
//! its old size, or a volume that no longer exists.

use slipway_api::{Kind, Result};
use slipway_proxmox::{Params, Snapshot};
use slipway_wait::Deadline;

use super::reshape::on_live_volume;
use crate::caller::{Note, VmCaller, VmWarning};
use crate::config::Drive;
use crate::machine::Machine;

const STALE_SLOTS: Note<Vec<String>> = Note::named("stale_slots");

/// The slots that had such an entry at the last read. Any change to the VM repairs them.
pub fn slots_to_repair(caller: &dyn VmCaller) -> Vec<String> {
    STALE_SLOTS.get(caller).unwrap_or_default()
}

pub(crate) fn note_stale_slots(slots: Vec<String>, caller: &dyn VmCaller) {
    if !slots.is_empty() || STALE_SLOTS.get(caller).is_some() {
        STALE_SLOTS.set(caller, &slots);
    }
}

impl Machine<'_> {
    /// Makes `seen` read as it will after the repair, and returns the slots that need one.
    pub async fn correct_stale_entries(&self, seen: &mut Snapshot) -> Result<Vec<String>> {
        let mut slots = Vec::new();
        for slot in &seen.pending {
            let disk = |config, slot| Drive::at(config, slot).filter(|drive| !drive.is_cdrom);
            let Some((live, next)) = disk(&seen.live, slot).zip(disk(&seen.config, slot)) else {
                continue;
            };
            let is_stale = if live.volume == next.volume {
                next.bytes.is_some() && next.bytes < live.bytes
            } else {
                // A disk that was added since may have been given the name that the move freed.
                let holds_it =
                    |other| disk(&seen.config, other).is_some_and(|it| it.volume == next.volume);
                seen.config.keys().filter(|other| *other != slot.as_str()).any(holds_it)
                    || self.is_missing(&next).await?
            };
            slots.extend(is_stale.then(|| slot.clone()));
        }
        for slot in &slots {
            let entry = on_live_volume(slot, &seen.config, &seen.live);
            seen.config.set(slot, entry.to_string());
        }
        Ok(slots)
    }

    /// Comes before anything else, since a stop puts pending entries into force.
    pub async fn repair_stale_entries(&mut self, deadline: &Deadline) -> Result<()> {
        let seen = self.seen(deadline).await?;
        let look = || async { self.correct_stale_entries(&mut seen.clone()).await };
        for slot in self.retry(deadline, "list its disks").run(look).await? {
            self.rewrite_drive(&slot, &seen.config, deadline).await?;
            if let Some(former) = Drive::at(&seen.config, &slot) {
                self.forget_missing(&former, deadline).await?;
            }
        }
        note_stale_slots(Vec::new(), self.caller);
        Ok(())
    }

    /// The server keeps a displaced volume as unused even if it is missing, which blocks migrations.
    async fn forget_missing(&mut self, drive: &Drive, deadline: &Deadline) -> Result<()> {
        let (config, volume) = (self.seen(deadline).await?.config, drive.volume.to_string());
        let mut unused = config.keys().filter(|key| key.starts_with("unused"));
        let Some(key) = unused.find(|key| config.get(key) == Some(&volume)) else { return Ok(()) };
        if !self.retry(deadline, "list its disks").run(|| self.is_missing(drive)).await? {
            return Ok(());
        }
        match self.set(Params::new().with("delete", key), deadline).await {
            // Protection forbids it, and thick LVM cannot free what is missing.
            Err(cause) if cause.kind == Kind::Refused => {
                let (id, key) = (self.qemu.id, key.to_owned());
                self.caller.warn(VmWarning::DanglingVolume { id, key, cause });
                Ok(())
            }
            removed => removed,
        }
    }

    pub async fn is_missing(&self, drive: &Drive) -> Result<bool> {
        Ok(!drive.volume.storage.is_empty()
            && self.cluster.client.is_volume_missing(&self.qemu.node, &drive.volume).await?)
    }
}
