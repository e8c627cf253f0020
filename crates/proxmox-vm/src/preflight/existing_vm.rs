//! What keeps a VM from taking a change.

use slipway_api::{Error, Result};
use slipway_proxmox::{Config, Snapshot};
use slipway_wait::Deadline;

use super::host::{bridges_of, lacking_bridge, unlisted_bridges};
use super::prepared::PreparedChange;
use super::rules::{
    absent_boot_device, awaited_restart, conflict, explain_boot_device, forbidden_removal,
    shrinking_disk,
};
use super::storages::{Need, first_unmet, need_of_seed, needs_of};
use crate::caller::VmCaller;
use crate::change::{anchor, storage_map};
use crate::cluster::ProxmoxCluster;
use crate::config::Drive;
use crate::disks::{DepartedDisk, LastSeenDisks};
use crate::edit::{ConfigEdit, Disturbance};
use crate::machine::Machine;
use crate::model::{VmRecord, VmSpec};
use crate::ownership::{Owner, owner};

/// What [`change_vm`](ProxmoxCluster::change_vm) is going to do, as far as that shows without a write.
pub enum ChangeForecast {
    /// The VM was not found.
    Unknown,
    Fails(String),
    Works(Box<ChangeEffects>),
}

pub struct ChangeEffects {
    /// The config that `edit` starts from.
    pub config: Config,
    pub edit: ConfigEdit,
    pub disturbance: Disturbance,
    pub departed_disks: Vec<DepartedDisk>,
}

impl ChangeEffects {
    /// Of a VM that has just this config, with nothing pending.
    pub fn assuming(config: Config, edit: ConfigEdit) -> Self {
        let disturbance = Disturbance::of(&config, &edit);
        Self { config, edit, disturbance, departed_disks: Vec::new() }
    }
}

impl ProxmoxCluster {
    pub async fn forecast_change(
        &self,
        spec: &VmSpec,
        record: &VmRecord,
        caller: &dyn VmCaller,
    ) -> Result<ChangeForecast> {
        let spec = &VmSpec { id: Some(record.identity.id), ..spec.clone() };
        let found = Machine::find(self, caller, record.identity.id).await?;
        let found = found.filter(|(_, seen)| owner(&record.identity, seen) == Owner::Us);
        let Some((mut machine, mut seen)) = found else { return Ok(ChangeForecast::Unknown) };
        machine.correct_stale_entries(&mut seen).await?;
        machine.running = record.running;
        let last_seen = LastSeenDisks::recall(record, caller);
        let change = match PreparedChange::of(spec, seen, &last_seen, record.running == Some(true))
        {
            Ok(change) => change,
            Err(why) => return Ok(ChangeForecast::Fails(why)),
        };
        Ok(match machine.obstacle(spec, record, &change).await? {
            Some(why) => ChangeForecast::Fails(why),
            None => ChangeForecast::Works(Box::new(ChangeEffects {
                config: change.seen.config,
                edit: change.edit,
                disturbance: change.disturbance,
                departed_disks: change.returning.disks,
            })),
        })
    }
}

impl Machine<'_> {
    pub async fn preflight(
        &mut self,
        spec: &VmSpec,
        record: &VmRecord,
        deadline: &Deadline,
    ) -> Result<PreparedChange> {
        let (seen, is_running) = (self.seen(deadline).await?, self.is_running(deadline).await?);
        let last_seen = LastSeenDisks::recall(record, self.caller);
        let outdated: Vec<_> = last_seen.outdated_by(&seen.config).collect();
        let change =
            PreparedChange::of(spec, seen, &last_seen, is_running).map_err(Error::refused)?;
        let edit = &change.edit;
        if let Some((_, why)) = outdated.iter().find(|(slot, _)| edit.steps.placed.contains(*slot))
        {
            return Err(Error::refused(why));
        }

        let migrates = self.is_leaving(spec, record);
        let stops_first = is_running && (edit.steps.offline.is_some() || !spec.should_run());
        let restarts = is_running && change.may_boot(spec, is_running);
        let disturbs_first = stops_first || !edit.steps.unplug.is_empty();
        let changes = edit.before.changes_to(&edit.after);

        let check = || async {
            let mut why = self.obstacle(spec, record, &change).await?;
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
        self.retry(deadline, "pass the checks before its update").run(check).await?;
        Ok(change)
    }

    /// Why the change cannot work, if that shows without a write.
    async fn obstacle(
        &self,
        spec: &VmSpec,
        record: &VmRecord,
        change: &PreparedChange,
    ) -> Result<Option<String>> {
        let PreparedChange { seen, edit, .. } = change;
        let is_running = self.running == Some(true);
        let stays_up = is_running && spec.should_run() && edit.steps.offline.is_none();
        // What it runs with evidently works, and what it is not going to boot with does no harm.
        let mut tolerated = Vec::from_iter(is_running.then_some(&seen.live));
        tolerated.extend((!change.may_boot(spec, is_running)).then_some(&edit.before));
        let why = forbidden_removal(record, &seen.config, edit)
            .or_else(|| absent_boot_device(edit).map(explain_boot_device))
            .or_else(|| shrinking_disk(edit))
            .or_else(|| awaited_restart(seen, edit).filter(|_| stays_up))
            .or_else(|| conflict(spec, edit, &tolerated));
        if why.is_some() {
            return Ok(why);
        }
        if let Some(why) = self.unfit_storage(spec, record, seen, edit).await? {
            return Ok(Some(why));
        }
        if let Some(why) = self.unfit_host(spec, record, seen, edit).await? {
            return Ok(Some(why));
        }
        if !is_running && let Some(why) = self.lost_disk(&seen.config, edit).await? {
            return Ok(Some(why));
        }
        if let Some(why) = self.absent_own_volume(edit).await? {
            return Ok(Some(why));
        }
        self.disk_in_use(spec, record, &seen.config, edit).await
    }

    async fn unfit_host(
        &self,
        spec: &VmSpec,
        record: &VmRecord,
        seen: &Snapshot,
        edit: &ConfigEdit,
    ) -> Result<Option<String>> {
        let (client, nothing) = (&self.cluster.client, Config::default());
        let (node, trusted) = match self.is_leaving(spec, record) {
            true => (&spec.node, unlisted_bridges(client, &self.qemu.node, &edit.before).await?),
            false => (&self.qemu.node, bridges_of(&edit.before).collect()),
        };
        let runs_there = self.running == Some(true) && *node == self.qemu.node;
        let runs_with = if runs_there { &seen.live } else { &nothing };
        let known = if *node == self.qemu.node { &edit.before } else { &nothing };
        match lacking_bridge(client, node, &trusted, &edit.after).await? {
            None => self.cluster.unfit_node(node, spec, [known, runs_with], &edit.after).await,
            why => Ok(why),
        }
    }

    async fn unfit_storage(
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
        let is_live =
            self.running == Some(true) && spec.should_run() && edit.steps.offline.is_none();
        let tie = match anchor(spec, record, edit, seen, &listing, is_live) {
            None => self.local_snapshot(&listing, is_live).await?,
            tie => tie,
        };
        if let Some(why) = tie {
            return Ok(Some(format!("the VM cannot migrate: {why}")));
        }
        let mapped = storage_map(&seen.config, &edit.steps.moves, &spec.node, &listing);
        for slot in seen.live.keys() {
            let Some(drive) = Drive::at(&seen.live, slot) else { continue };
            let storage = &drive.volume.storage;
            if !drive.holds_iso() && (listing.is_shared(storage) || !mapped.contains_key(storage)) {
                needs.push(Need::disk(slot, storage));
            }
            // Only QEMU, which copies the disks of a VM that runs, changes their format on the way.
            let is_converted = is_live && !drive.is_cdrom && !slot.starts_with("unused");
            let target = mapped.get(storage).filter(|_| !listing.is_shared(storage));
            if let Some(target) = target.filter(|_| drive.format != "raw" && !is_converted)
                && self.cluster.lacks_format(target, &drive.format).await
            {
                return Ok(Some(format!(
                    "the VM cannot migrate: {slot} has the format `{}`, but the storage \
                     {target:?} holds only `raw` disks. Convert it first, in a separate apply",
                    drive.format
                )));
            }
        }
        needs.extend(need_of_seed(edit));
        first_unmet(client, &spec.node, &needs).await
    }
}
