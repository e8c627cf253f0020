//! Moves and grows disks. The server changes only a disk's live entry for either, so a pending one
//! would bring back the old volume or size at the next start.

use slipway_api::{Error, Kind, Result};
use slipway_proxmox::{Config, Params, Properties, Qemu};
use slipway_wait::Deadline;

use crate::cluster::Risk;
use crate::config::{Drive, GIBIBYTE, gibibytes_like};
use crate::edit::{ConfigEdit, DiskMove, DiskResize};
use crate::machine::Machine;
use crate::model::VmSpec;

pub fn explain_shrinking(disk: &str, current: f64, wanted: f64) -> String {
    format!(
        "{disk} has {current} GiB, and a disk cannot shrink to {wanted} GiB. Set a size of \
         at least {current} GiB"
    )
}

/// The slot's entry in `options`, with the volume that it has in `live`.
pub(super) fn on_live_volume(slot: &str, options: &Config, live: &Config) -> Properties {
    let mut drive = options.properties(slot);
    for name in ["file", "format", "size"] {
        match live.property(slot, name) {
            Some(value) => drive.set(name, value),
            None => drive.remove(name),
        }
    }
    drive
}

impl Machine<'_> {
    /// Comes before any option is written, which might then be pending.
    pub async fn reshape_disks(&mut self, spec: &VmSpec) -> Result<()> {
        let deadline = self.caller.deadline(spec.timeouts.configure);
        let config = self.seen(&deadline).await?.config;
        let edit = spec.edit(&config).map_err(Error::refused)?;
        for slot in edit.reshaped_slots() {
            let was_pending = self.clear_pending(slot, &deadline).await?;
            let mut reshaped = self.reshape(slot, &edit, spec).await;
            // After any other failure, the server may still be at work on the disk.
            let has_ended = (reshaped.as_ref().err())
                .is_none_or(|error| matches!(error.kind, Kind::Refused | Kind::Denied));
            if was_pending && has_ended {
                let deadline = self.caller.deadline(spec.timeouts.configure);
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

    async fn reshape(&mut self, slot: &str, edit: &ConfigEdit, spec: &VmSpec) -> Result<()> {
        if let Some(step) = edit.steps.moves.iter().find(|step| step.slot == slot) {
            self.move_disk(step, spec).await?;
        }
        let Some(step) = edit.steps.sizes.iter().find(|step| step.slot == slot) else {
            return Ok(());
        };
        let deadline = self.caller.deadline(spec.timeouts.configure);
        let drive = Drive::at(&self.seen(&deadline).await?.config, slot);
        let user = match drive {
            Some(drive) if !self.is_running(&deadline).await? => {
                let look = || self.running_user(&drive.volume);
                self.retry(&deadline, "report which VMs use its disk").run(look).await?
            }
            _ => None,
        };
        match user {
            Some((other, its_slot)) => self.resize(&other, &its_slot, step, &deadline).await?,
            None => self.grow(step, &deadline).await?,
        }
        // That leaves an outdated size in the config, and so does a resize to the size that it has.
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
        let mut retry = self.retry(deadline, &format!("accept the options of {slot}"));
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

    pub async fn move_disk(&mut self, step: &DiskMove, spec: &VmSpec) -> Result<()> {
        let DiskMove { slot, storage, format } = step;
        let _room = self.room_on(storage, Risk::Leak).await?;
        let deadline = &self.caller.deadline(spec.timeouts.move_disk);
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

    pub async fn grow(&mut self, step: &DiskResize, deadline: &Deadline) -> Result<()> {
        let DiskResize { slot, gibibytes, exact, now } = step;
        let bytes = match now {
            Some(bytes) => *bytes,
            None => Drive::at(&self.seen(deadline).await?.config, slot)
                .and_then(|d| d.bytes)
                .unwrap_or_default(),
        };
        let current = gibibytes_like(bytes, Some(*gibibytes));
        if current > *gibibytes && *exact {
            return Err(Error::refused(explain_shrinking(slot, current, *gibibytes)));
        }
        if current >= *gibibytes {
            return Ok(());
        }
        self.resize(&self.qemu.clone(), slot, step, deadline).await
    }

    /// Through the VM that has the volume in `slot`.
    async fn resize(
        &mut self,
        vm: &Qemu<'_>,
        slot: &str,
        step: &DiskResize,
        deadline: &Deadline,
    ) -> Result<()> {
        self.snapshot = None;
        let bytes = (step.gibibytes * GIBIBYTE as f64) as u64;
        let resize = || async { vm.resize(slot, bytes).await?.finish(deadline).await };
        self.retry(deadline, &format!("grow {}", step.slot)).run(resize).await
    }
}
