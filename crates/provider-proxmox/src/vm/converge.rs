//! Changes a VM that exists. Each step looks before it writes, so any of them can be run again.

use slipway_api::{Kind, Result};
use slipway_plugin::Context;
use slipway_proxmox::{Config, Params};
use slipway_wait::Deadline;

use super::devices::volume::Drive;
use super::link::{Direction, Steps};
use super::machine::{Machine, Owner, owner, refusal};
use super::migrate::storage_map;
use super::power::RESTART_OWED;
use super::preflight::{is_protected, removed_drive};
use super::text::given;
use super::translate::Edit;
use super::{Checkpoint, Vm};
use crate::Proxmox;

pub async fn update(
    wanted: Vm,
    prior: Vm,
    proxmox: &Proxmox,
    cx: &Context,
    save: Checkpoint<'_>,
) -> Result<Vm> {
    let deadline = cx.deadline(std::time::Duration::from_secs(wanted.timeout_create));
    let id = prior.vm_id.unwrap_or_default();
    let found = slipway_proxmox::retry(&deadline, format!("VM {id}"))
        .run(|| Machine::find(proxmox, cx, id));
    let Some((mut machine, _)) = found.await?.filter(|(_, seen)| owner(&prior, seen) == Owner::Us)
    else {
        return Err(refusal("it was deleted after the plan was made; plan again"));
    };
    if let Err(error) = machine.change(&wanted, &prior).await {
        // An update is not atomic, so record how far it got.
        if let Ok(snapshot) = machine.qemu.snapshot().await {
            let mut reached = prior;
            reached.absorb(&snapshot.config, Direction::Read);
            save(&reached);
        }
        return Err(error);
    }
    machine.report(wanted).await
}

impl Machine<'_> {
    async fn change(&mut self, wanted: &Vm, prior: &Vm) -> Result<()> {
        let deadline = self.deadline(wanted.timeout_create);
        self.repair_stale_entries(&deadline).await?;
        self.keep_wanted_disks(wanted, &deadline).await?;
        let seen = self.seen(&deadline).await?;
        let edit = Edit::new(wanted, Some(prior), &seen.config).map_err(refusal)?;
        self.preflight(wanted, prior, &seen, &edit, &deadline).await?;

        let mut turn = None;
        if self.is_running(&deadline).await? {
            if !wanted.should_run() {
                self.shut_down(wanted).await?;
            } else if let Some(change) = &edit.steps.offline {
                if !wanted.reboot_after_update {
                    return Err(refusal(format!(
                        "{change} needs the VM stopped, and `reboot_after_update` is off"
                    )));
                }
                turn = Some(self.go_down_in_turn(wanted).await?);
            }
        }
        if self.is_leaving(wanted, prior) {
            self.eject_local_media(wanted, prior, &deadline).await?;
            self.migrate(wanted, &storage_map(&seen.config, &edit.steps.moves)).await?;
        }
        self.reshape_disks(wanted, prior).await?;
        let steps = self.configure(wanted, Some(prior)).await?;
        self.carry_out(wanted, Some(prior), steps).await?;
        self.join_pool(wanted, prior).await?;
        self.settle(wanted, turn).await
    }

    /// A block that is put back while its disk's removal is pending means that disk, not a blank one.
    async fn keep_wanted_disks(&mut self, wanted: &Vm, deadline: &Deadline) -> Result<()> {
        let seen = self.seen(deadline).await?;
        for disk in wanted.disk.iter().filter(|disk| !seen.config.has(&disk.interface)) {
            let leaving = Drive::at(&seen.live, &disk.interface);
            if leaving.is_some_and(|drive| !drive.is_cdrom && drive.is_owned_by(self.qemu.id)) {
                self.set(Params::new().with("revert", &disk.interface), deadline).await?;
            }
        }
        Ok(())
    }

    /// Writes the config, and returns what remains to be done.
    pub async fn configure(&mut self, wanted: &Vm, prior: Option<&Vm>) -> Result<Steps> {
        let deadline = self.deadline(wanted.timeout_create);
        let mut retry = self.retry(&deadline, "take its new config");
        // A later try finds the disks of an earlier one there, and no longer knows them as new.
        let mut sizes = None;
        let mut dropped_drive = None;
        let wanted = &self.lift_protection(wanted, prior, &deadline).await?;
        loop {
            let seen = self.seen(&deadline).await?;
            if let Some(volume) = dropped_drive.take() {
                self.free_dropped(&volume, &seen.config, &deadline).await?;
            }
            let mut edit = Edit::new(wanted, prior, &seen.config).map_err(refusal)?;
            let sizes = sizes.get_or_insert_with(|| std::mem::take(&mut edit.steps.sizes));
            let (keys, unplug) = (edit.changed_keys(), &edit.steps.unplug);
            if self.running == Some(true) && !keys.is_empty() {
                self.owe_restart(
                    keys.iter().cloned(),
                    keys.iter().any(|key| edit.is_news_for_cloud_init(key)),
                );
            }

            let mut unplugged = unplug.iter().filter_map(|slot| Drive::at(&seen.config, slot));
            dropped_drive = unplugged.find(Drive::is_cloud_init).map(|drive| drive.volume);

            let is_last_write = unplug.is_empty();
            let params = match Vec::from_iter(unplug.iter().cloned()).join(",") {
                _ if keys.is_empty() => None,
                _ if is_last_write => Some(edit.before.changes_to(&edit.after)),
                slots => Some(
                    Params::new()
                        .with("delete", slots)
                        .maybe("force", wanted.delete_removed_disks.then_some(1)),
                ),
            };
            let written = match params {
                Some(params) => {
                    self.snapshot = None;
                    async { self.qemu.configure(&seen, params).await?.finish(&deadline).await }
                        .await
                }
                None => Ok(()),
            };
            match written {
                Ok(()) if is_last_write => {
                    if wanted.boot_order.is_some() || edit.steps.seed.is_some() {
                        self.restore_boot_order(
                            &edit.after,
                            keys.iter().map(String::as_str),
                            &deadline,
                        )
                        .await?;
                    }
                    return Ok(Steps { sizes: std::mem::take(sizes), ..edit.steps });
                }
                Ok(()) => {
                    let remaining = self.seen(&deadline).await?.config;
                    if let Some(slot) = unplug.iter().find(|slot| remaining.has(slot)) {
                        return Err(refusal(format!(
                            "the server kept {slot} after it was removed"
                        )));
                    }
                }
                Err(error) => retry.after(error).await?,
            }
        }
    }

    /// The server removes no drive from a protected VM, even in the request that ends the protection.
    /// A new clone has its source's protection, which the returned model puts back.
    async fn lift_protection(
        &mut self,
        wanted: &Vm,
        prior: Option<&Vm>,
        deadline: &Deadline,
    ) -> Result<Vm> {
        let config = self.seen(deadline).await?.config;
        let edit = Edit::new(wanted, prior, &config).map_err(refusal)?;
        let stays = is_protected(&edit.after);
        let mut wanted = wanted.clone();
        if is_protected(&config)
            && removed_drive(&config, &edit).is_some()
            && (prior.is_none() || !stays)
        {
            self.set(Params::new().with("delete", "protection"), deadline).await?;
            wanted.protection = Some(stays);
        }
        Ok(wanted)
    }

    /// The server appends any CD-ROM that is written to the boot order, even to one just sent.
    pub async fn restore_boot_order<'k>(
        &mut self,
        wanted: &Config,
        mut written: impl Iterator<Item = &'k str>,
        deadline: &Deadline,
    ) -> Result<()> {
        let is_cdrom = |key| {
            Drive::at(wanted, key).is_some_and(|drive| drive.is_cdrom && !drive.is_cloud_init())
        };
        let Some(order) = wanted.get("boot").filter(|_| written.any(is_cdrom)) else {
            return Ok(());
        };
        if self.seen(deadline).await?.config.properties("boot") == wanted.properties("boot") {
            return Ok(());
        }
        self.set(Params::new().with("boot", order), deadline).await
    }

    /// Writes keys that allocate nothing, which is safe to repeat without a look.
    pub async fn set(&mut self, params: Params, deadline: &Deadline) -> Result<()> {
        self.snapshot = None;
        let unseen = Default::default();
        let write =
            || async { self.qemu.configure(&unseen, params.clone()).await?.finish(deadline).await };
        self.retry(deadline, "take its new config").run(write).await
    }

    pub async fn carry_out(&mut self, wanted: &Vm, prior: Option<&Vm>, steps: Steps) -> Result<()> {
        let deadline = self.deadline(wanted.timeout_create);
        for import in &steps.ssh_imports {
            self.snapshot = None;
            let mut host = self.proxmox.host(&self.qemu.node, &deadline).await?;
            let path = host.path_of(&import.image, &deadline).await?;
            let mut drive = slipway_proxmox::Properties::parse(&import.slot, &import.drive);
            if path.contains(',') {
                return Err(refusal(format!("the image's path, {path}, holds a comma")));
            }
            drive.set("import-from", path);
            let (id, slot) = (self.qemu.id.to_string(), format!("--{}", import.slot));
            host.run(&["qm", "set", &id, &slot, &drive.to_string()], &deadline).await?;
        }
        if !steps.ssh_imports.is_empty() {
            // Only now can the boot order name those disks.
            self.configure(wanted, prior).await?;
        }
        for step in &steps.moves {
            self.move_disk(step, wanted).await?;
        }
        for step in &steps.sizes {
            self.grow(step, &deadline).await?;
        }
        self.sow(wanted, steps.seed.as_deref(), &deadline).await
    }

    async fn join_pool(&mut self, wanted: &Vm, prior: &Vm) -> Result<()> {
        let (client, id) = (&self.proxmox.client, self.qemu.id);
        let (pool, is_member) = match (given(&wanted.pool_id), given(&prior.pool_id)) {
            (new, old) if new == old || wanted.pool_id.is_none() => return Ok(()),
            (Some(pool), _) => (pool, true),
            (None, old) => (old.unwrap_or_default(), false),
        };
        let deadline = self.deadline(wanted.timeout_create);
        let change = || async {
            let changed = match is_member {
                true => client.add_to_pool(pool, id).await,
                false => client.remove_from_pool(pool, id).await,
            };
            let Err(error) = changed else { return Ok(()) };
            // Either call fails when it has already been done.
            let listing = self.proxmox.listing.get(client, true).await?;
            let is_in = listing
                .guests
                .iter()
                .any(|guest| guest.vmid == id && guest.pool.as_deref() == Some(pool));
            if is_in == is_member && error.kind != Kind::Denied { Ok(()) } else { Err(error) }
        };
        self.retry(&deadline, "change pools").run(change).await
    }

    /// Notes, before the write, what may call for a restart: if the apply ends early, the next
    /// one must still know.
    fn owe_restart(&self, keys: impl Iterator<Item = String>, regardless: bool) {
        let mut owed: super::power::Owed = self.cx.recall(RESTART_OWED).unwrap_or_default();
        owed.keys.extend(keys);
        owed.regardless |= regardless;
        self.cx.remember(RESTART_OWED, &owed);
    }
}
