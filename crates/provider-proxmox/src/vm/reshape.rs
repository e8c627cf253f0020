//! Moves and grows disks. The server changes only a disk's live entry for either, so a pending one
//! would bring back the old volume or size at the next start.

use std::collections::BTreeSet;

use slipway_api::{Kind, Result};
use slipway_proxmox::{Config, Params};
use slipway_wait::Deadline;

use super::Vm;
use super::devices::volume::{Drive, GIBIBYTE, gibibytes_like};
use super::link::{Move, Size};
use super::machine::{Machine, refusal};
use super::stale::on_live_volume;
use super::translate::Edit;
use crate::jobs::Risk;

/// The slots whose present disk is to move or grow.
pub fn reshaped_slots(edit: &Edit) -> BTreeSet<&str> {
    let moved = edit.steps.moves.iter().map(|step| step.slot.as_str());
    let grown = edit.steps.sizes.iter().map(|step| step.slot.as_str());
    moved.chain(grown).filter(|slot| edit.before.has(slot)).collect()
}

pub fn explain_shrinking(slot: &str, current: f64, wanted: f64) -> String {
    format!("{slot} has {current} GiB, and a disk cannot shrink to {wanted}")
}

impl Machine<'_> {
    /// Comes before any option is written, which might then be pending.
    pub async fn reshape_disks(&mut self, wanted: &Vm, prior: &Vm) -> Result<()> {
        let deadline = self.deadline(wanted.timeout_create);
        let config = self.seen(&deadline).await?.config;
        let edit = Edit::new(wanted, Some(prior), &config).map_err(refusal)?;
        for slot in reshaped_slots(&edit) {
            let was_pending = self.clear_pending(slot, &deadline).await?;
            let mut reshaped = self.reshape(slot, &edit, wanted).await;
            // After any other failure, the server may still be at work on the disk.
            let has_ended = (reshaped.as_ref().err())
                .is_none_or(|error| matches!(error.kind, Kind::Refused | Kind::Denied));
            if was_pending && has_ended {
                let deadline = self.deadline(wanted.timeout_create);
                reshaped = reshaped.and(self.rewrite_drive(slot, &config, &deadline).await);
            }
            reshaped?;
        }
        Ok(())
    }

    /// Returns whether the slot had a pending entry.
    async fn clear_pending(&mut self, slot: &str, deadline: &Deadline) -> Result<bool> {
        let seen = self.seen(deadline).await?;
        let Some(entry) = seen.config.get(slot).filter(|_| seen.pending.contains(slot)) else {
            return Ok(false);
        };
        // A VM that its guest powered off takes its pending entries with the next write.
        let params = match self.is_running(deadline).await? {
            true => Params::new().with("revert", slot),
            false => Params::new().with(slot, entry),
        };
        self.set(params, deadline).await.map(|()| true)
    }

    async fn reshape(&mut self, slot: &str, edit: &Edit, wanted: &Vm) -> Result<()> {
        if let Some(step) = edit.steps.moves.iter().find(|step| step.slot == slot) {
            self.move_disk(step, wanted).await?;
        }
        let Some(step) = edit.steps.sizes.iter().find(|step| step.slot == slot) else {
            return Ok(());
        };
        let deadline = self.deadline(wanted.timeout_create);
        self.grow(step, &deadline).await?;
        // A resize to the size that the volume has already leaves an outdated size in the config.
        let config = self.seen(&deadline).await?.config;
        let bytes = Drive::at(&config, slot).and_then(|drive| drive.bytes).unwrap_or_default();
        if gibibytes_like(bytes, Some(step.gibibytes)) < step.gibibytes {
            self.rewrite_drive(slot, &config, &deadline).await?;
        }
        Ok(())
    }

    /// Gives the slot's live volume the options that the slot has in `options`. The server measures
    /// the volume again.
    pub async fn rewrite_drive(
        &mut self,
        slot: &str,
        options: &Config,
        deadline: &Deadline,
    ) -> Result<()> {
        let mut retry = self.retry(deadline, &format!("take the options of {slot}"));
        loop {
            let seen = self.seen(deadline).await?;
            let params = Params::new().with(slot, on_live_volume(slot, options, &seen.live));
            self.snapshot = None;
            match async { self.qemu.configure(&seen, params).await?.finish(deadline).await }.await {
                Ok(()) => return Ok(()),
                Err(error) => retry.after(error).await?,
            }
        }
    }

    pub async fn move_disk(&mut self, step: &Move, wanted: &Vm) -> Result<()> {
        let Move { slot, storage, format } = step;
        let _room = self.proxmox.room_on(&self.qemu.node, storage, Risk::Leak, self.cx).await?;
        let deadline = &self.deadline(wanted.timeout_move_disk);
        let mut retry = self.retry(deadline, &format!("move {slot}"));
        loop {
            let seen = self.seen(deadline).await?;
            let has_arrived = Drive::at(&seen.config, slot).is_some_and(|drive| {
                drive.volume.storage == *storage
                    && format.as_ref().is_none_or(|format| *format == drive.format)
            });
            if has_arrived {
                return Ok(());
            }
            self.snapshot = None;
            let moved = async {
                self.qemu
                    .move_disk(&seen, slot, storage, format.as_deref())
                    .await?
                    .finish(deadline)
                    .await
            };
            match moved.await {
                Ok(()) => return Ok(()),
                Err(error) => retry.after(error).await?,
            }
        }
    }

    pub async fn grow(&mut self, step: &Size, deadline: &Deadline) -> Result<()> {
        let Size { slot, gibibytes, exact, now } = step;
        let bytes = match now {
            Some(bytes) => *bytes,
            None => Drive::at(&self.seen(deadline).await?.config, slot)
                .and_then(|d| d.bytes)
                .unwrap_or_default(),
        };
        let current = gibibytes_like(bytes, Some(*gibibytes));
        if current > *gibibytes && *exact {
            return Err(refusal(explain_shrinking(slot, current, *gibibytes)));
        }
        if current >= *gibibytes {
            return Ok(());
        }
        self.snapshot = None;
        let resize = || async {
            self.qemu
                .resize(slot, (gibibytes * GIBIBYTE as f64) as u64)
                .await?
                .finish(deadline)
                .await
        };
        self.retry(deadline, &format!("grow {slot}")).run(resize).await
    }
}
