//! Writes the wanted config, and then does what a write alone cannot.

use std::collections::BTreeSet;

use slipway_api::{Error, Result};
use slipway_proxmox::{HotplugFailure, Params, Snapshot};
use slipway_wait::Deadline;

use crate::config::{Drive, is_protected};
use crate::edit::{ConfigEdit, EditSteps, SeedStep};
use crate::machine::Machine;
use crate::model::VmSpec;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Age {
    /// This operation created the VM.
    New,
    Existing,
}

impl Machine<'_> {
    /// Writes the config, and returns what remains to be done.
    pub async fn configure(&mut self, spec: &VmSpec, age: Age) -> Result<EditSteps> {
        let deadline = self.caller.deadline(spec.timeouts.configure);
        let mut retry = self.retry(&deadline, "accept its new config");
        // A later try finds the disks of an earlier one there, and no longer knows them as new.
        let mut sizes = None;
        let mut dropped_drive = None;
        let protects_again = self.lift_protection(spec, age, &deadline).await?;
        loop {
            let seen = self.seen(&deadline).await?;
            if let Some(volume) = dropped_drive.take() {
                self.free_dropped(&volume, &seen.config, &deadline).await?;
            }
            let mut edit = spec.edit(&seen.config).map_err(Error::refused)?;
            if protects_again {
                edit.after.set("protection", "1");
            }
            let sizes = sizes.get_or_insert_with(|| std::mem::take(&mut edit.steps.sizes));
            let (keys, unplug) = (edit.changed_keys(), &edit.steps.unplug);
            self.owe_restart(&edit);

            let mut unplugged = unplug.iter().filter_map(|slot| Drive::at(&seen.config, slot));
            dropped_drive = unplugged.find(Drive::is_cloud_init).map(|drive| drive.volume);

            let is_last_write = unplug.is_empty();
            let params = match Vec::from_iter(unplug.iter().cloned()).join(",") {
                _ if keys.is_empty() => None,
                _ if is_last_write => Some(edit.before.changes_to(&edit.after)),
                slots => Some(
                    Params::new()
                        .with("delete", slots)
                        .maybe("force", spec.deletes_removed_disks.then_some(1)),
                ),
            };
            let written = match params {
                Some(params) => self.write(&seen, params, &keys, &deadline).await,
                None => Ok(()),
            };
            match written {
                Ok(()) if is_last_write => {
                    let writes_seed = matches!(edit.steps.seed, SeedStep::Write { .. });
                    if edit.boot_order.is_some() || writes_seed {
                        self.restore_boot_order(
                            &edit.after,
                            keys.iter().map(String::as_str),
                            &deadline,
                        )
                        .await?;
                    }
                    return Ok(EditSteps { sizes: std::mem::take(sizes), ..edit.steps });
                }
                Ok(()) => {
                    let remaining = self.seen(&deadline).await?.config;
                    if let Some(slot) = unplug.iter().find(|slot| remaining.has(slot)) {
                        return Err(Error::refused(format!(
                            "Proxmox still lists {slot} after it was removed. Check the VM's \
                             hardware in Proxmox, and apply again"
                        )));
                    }
                }
                Err(error) => retry.after(error).await?,
            }
        }
    }

    /// Writes an edit that allocates nothing.
    pub async fn write_edit(&mut self, edit: &ConfigEdit, deadline: &Deadline) -> Result<()> {
        let keys = edit.changed_keys();
        if keys.is_empty() {
            return Ok(());
        }
        self.is_running(deadline).await?;
        self.owe_restart(edit);
        let mut retry = self.retry(deadline, "accept its new config");
        let changes = edit.before.changes_to(&edit.after);
        while let Err(error) =
            self.write(&Snapshot::default(), changes.clone(), &keys, deadline).await
        {
            retry.after(error).await?;
        }
        Ok(())
    }

    /// One try at a write of `keys`. What a running VM refuses to take stays pending if a restart
    /// will do, and is taken back otherwise.
    async fn write(
        &mut self,
        seen: &Snapshot,
        params: Params,
        keys: &BTreeSet<String>,
        deadline: &Deadline,
    ) -> Result<()> {
        self.snapshot = None;
        let written = async { self.qemu.configure(seen, params).await?.finish(deadline).await };
        let Err(error) = written.await else { return Ok(()) };
        match HotplugFailure::of(&error) {
            Some(HotplugFailure::NeedsRestart) if self.is_restart_announced => return Ok(()),
            Some(_) => {}
            None => return Err(error),
        }
        let has_failed = |key: &&str| error.message.contains(&format!("{key}: hotplug"));
        let failed: Vec<_> = keys.iter().map(String::as_str).filter(has_failed).collect();
        if !failed.is_empty() {
            self.set(Params::new().with("revert", failed.join(",")), deadline).await?;
            self.restore_boot_order(&seen.config, failed.iter().copied(), deadline).await?;
        }
        // The server has taken such a card off its bridge, or out of the VM, before it failed.
        let Some(card) = failed.iter().find(|key| key.starts_with("net") && seen.live.has(key))
        else {
            return Err(error);
        };
        self.owe_boot();
        let message = format!(
            "{}\n{card} may be disconnected until the VM restarts. The next apply restarts it",
            error.message
        );
        Err(error.with_message(message))
    }

    /// The server removes no drive from a protected VM, even in the request that ends the protection.
    /// Returns whether to put it back, as for a new clone that has its source's protection.
    async fn lift_protection(
        &mut self,
        spec: &VmSpec,
        age: Age,
        deadline: &Deadline,
    ) -> Result<bool> {
        let config = self.seen(deadline).await?.config;
        let edit = spec.edit(&config).map_err(Error::refused)?;
        let stays = is_protected(&edit.after);
        if is_protected(&config)
            && edit.removed_drive(&config).is_some()
            && (age == Age::New || !stays)
        {
            self.set(Params::new().with("delete", "protection"), deadline).await?;
            return Ok(stays);
        }
        Ok(false)
    }

    pub async fn carry_out(&mut self, spec: &VmSpec, age: Age, steps: EditSteps) -> Result<()> {
        let deadline = self.caller.deadline(spec.timeouts.configure);
        for import in &steps.ssh_imports {
            self.import_over_ssh(import, &deadline).await?;
        }
        if !steps.ssh_imports.is_empty() {
            // Only now can the boot order name those disks.
            self.configure(spec, age).await?;
        }
        for step in &steps.moves {
            self.move_disk(step, spec).await?;
        }
        for step in &steps.sizes {
            self.grow(step, &deadline).await?;
        }
        self.apply_seed(&steps.seed, &deadline).await
    }
}
