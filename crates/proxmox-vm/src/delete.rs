//! Deletes a VM, and never a later one with the same ID.

use std::time::Duration;

use slipway_api::{Error, Kind, Result};
use slipway_proxmox::{Config, VmCondition};
use slipway_wait::Deadline;
use tokio::time::Instant;

use crate::caller::{VmCaller, VmWarning};
use crate::cluster::{ProxmoxCluster, Risk};
use crate::config::{Drive, is_protected};
use crate::machine::Machine;
use crate::model::{VmDeletion, VmRecord};
use crate::ownership::{Owner, owner};
use crate::seed::delete_all_seeds;

/// A destroy that was quicker than this cannot have given up on a storage's lock.
const LOCK_WAIT: Duration = Duration::from_secs(10);

/// A VM that we asked the server to destroy, and the volumes that should go with it.
struct Remains<'a> {
    machine: Machine<'a>,
    volumes: Vec<String>,
}

#[derive(Clone, Copy)]
enum Stop {
    NotNeeded,
    ShutDown(Duration),
    CutPower,
}

/// What one try leaves for the next.
struct Progress<'a> {
    stop: Stop,
    /// Set once the server has been asked to destroy the VM.
    in_doubt: Option<Remains<'a>>,
    /// To find unreferenced disks, the server activates every storage once the VM's own disks are
    /// gone, and gives up if one is offline. Then we search the others ourselves.
    outage: Option<Error>,
}

impl ProxmoxCluster {
    /// A VM that is already gone counts as deleted.
    pub async fn delete_vm(
        &self,
        record: &VmRecord,
        how: &VmDeletion,
        caller: &dyn VmCaller,
    ) -> Result<()> {
        let deadline = caller.deadline(how.limit.saturating_add(how.grace.unwrap_or_default()));
        let _busy = self.activity.begin(record.identity.id);
        let mut retry =
            slipway_proxmox::retry(&deadline, format!("{} to be deleted", record.label()));
        let stop = match how.grace {
            _ if record.running == Some(false) || record.is_template => Stop::NotNeeded,
            Some(grace) => Stop::ShutDown(grace),
            None => Stop::CutPower,
        };
        let mut progress = Progress { stop, in_doubt: None, outage: None };

        // Every try starts by finding the VM: after a lost reply, its ID may already be another's.
        while let Err(error) = try_delete(record, how, self, caller, &mut progress, &deadline).await
        {
            // Another's shutdown may hold the lock, and only a stop overrules it.
            progress.stop = Stop::CutPower;
            let mut is_news = error.kind == Kind::Missing || VmCondition::Running.caused(&error);
            if let Some(Remains { machine, .. }) = &progress.in_doubt
                && error.kind == Kind::Refused
                && how.deletes_unreferenced_disks
                && progress.outage.is_none()
            {
                let worded = slipway_proxmox::blames_a_storage(&error).then(|| error.clone());
                progress.outage =
                    machine.outage(&Config::default()).await.unwrap_or_default().or(worded);
                is_news = progress.outage.is_some();
            }
            let error = if is_news { error.with_kind(Kind::Stale) } else { error };
            if let Err(error) = retry.after(error).await {
                if let Some(remains) = &mut progress.in_doubt {
                    remains.machine.eject_deleted_seed(record).await;
                }
                return Err(error);
            }
        }
        let deadline = caller.deadline(how.limit);
        let Some(Remains { machine, volumes }) = progress.in_doubt else {
            return delete_all_seeds(record, self, caller, &deadline).await;
        };
        if let Some(cause) = progress.outage.filter(|_| how.deletes_unreferenced_disks) {
            machine.sweep(|_| true, &deadline).await;
            let (label, id) = (record.label(), machine.qemu.id);
            caller.warn(VmWarning::StorageNotSearched { label, id, cause });
        } else if !volumes.is_empty() {
            machine.sweep(|volume| volumes.contains(&volume.volid), &deadline).await;
        }
        Ok(())
    }
}

async fn try_delete<'a>(
    record: &VmRecord,
    how: &VmDeletion,
    cluster: &'a ProxmoxCluster,
    caller: &'a dyn VmCaller,
    Progress { stop, in_doubt, outage }: &mut Progress<'a>,
    deadline: &Deadline,
) -> Result<()> {
    let id = record.identity.id;
    let Some((mut machine, snapshot)) = Machine::find(cluster, caller, id).await? else {
        return Ok(());
    };
    match (owner(&record.identity, &snapshot), &snapshot.lock) {
        (Owner::Another, _) => return Ok(()),
        (_, Some(lock)) => return Err(Error::new(Kind::Busy, format!("VM is locked ({lock})"))),
        _ => {}
    }
    // Whatever would refuse the delete must do so before the VM is stopped.
    if is_protected(&snapshot.config) {
        return Err(Error::refused(
            "the VM is protected. Apply `protection = false` first (run `untaint` before that \
             if the resource is tainted). If the resource has no `protection` argument, turn \
             protection off in Proxmox",
        ));
    }
    machine.require_quorum(deadline).await?;
    // The listing is free, but learns of an outage only after minutes.
    let listing = cluster.listing(false).await?;
    let mut storages = listing.storages.iter().filter(|it| it.node == machine.qemu.node);
    if outage.is_some() || storages.any(|it| it.status != "available") {
        *outage = machine.outage(&snapshot.config).await?.or(outage.clone());
    }
    if machine.listed.hastate.take().is_some() {
        if !how.purges {
            return Err(Error::refused(
                "the VM is managed by HA, and `purge_on_destroy` is false. Remove the VM from \
                 HA first",
            ));
        }
        // HA would only note a stop, and might start the VM again.
        cluster.try_leave_ha(id).await?;
    }
    match *stop {
        Stop::ShutDown(grace) => machine.qemu.shut_down(grace).await?.finish(deadline).await?,
        Stop::CutPower => machine.cut_power(how.limit).await?,
        Stop::NotNeeded => {}
    }
    if in_doubt.is_none() {
        // First, since the refresh after a failure would forget a VM that is gone, and so its ISO.
        machine.note_seeds_in_snapshots(record, &snapshot.config, deadline).await?;
        delete_all_seeds(record, cluster, caller, deadline).await?;
    }
    let drives = snapshot.config.keys().filter_map(|key| Drive::at(&snapshot.config, key));
    let volumes: Vec<_> =
        drives.filter(|drive| drive.is_owned_by(id)).map(|drive| drive.volume).collect();
    let storage = volumes.first().map(|volume| volume.storage.as_str()).unwrap_or_default();
    let _room = machine.room_on(storage, Risk::Leak).await?;
    let deadline = &caller.deadline(how.limit);
    let (qemu, started) = (machine.qemu.clone(), Instant::now());
    *in_doubt =
        Some(Remains { machine, volumes: volumes.iter().map(ToString::to_string).collect() });
    let searches = how.deletes_unreferenced_disks && outage.is_none();
    let task = qemu.destroy(how.purges, searches).await?;
    // Older servers do not count a disk that they could not free as a warning.
    if !task.warns(deadline).await? && started.elapsed() < LOCK_WAIT {
        in_doubt.iter_mut().for_each(|remains| remains.volumes.clear());
    }
    Ok(())
}

impl Machine<'_> {
    /// Names a storage for disks that is offline. One that holds a volume in `config` is an error.
    async fn outage(&self, config: &Config) -> Result<Option<Error>> {
        let (node, id) = (&self.qemu.node, self.qemu.id);
        let mut offline = self.cluster.client.storages(node, None).await?;
        offline.retain(|storage| storage.is_offline());
        for drive in config.keys().filter_map(|slot| Drive::at(config, slot)) {
            let (volume, storage) = (&drive.volume, &drive.volume.storage);
            if drive.is_owned_by(id) && offline.iter().any(|it| it.storage == *storage) {
                return Err(Error::refused(format!(
                    "the VM's disk {volume} is on a storage that is offline on {node}. Bring \
                     the storage back online. To destroy the VM and leave the disk behind \
                     instead, run `pvesm set {storage} --disable 1`, which disables the \
                     storage for all VMs"
                )));
            }
        }
        let found = offline.iter().find(|storage| storage.allows("images"));
        Ok(found.map(|it| {
            Error::new(
                Kind::Unavailable,
                format!("The storage {:?} is offline on {node}", it.storage),
            )
        }))
    }
}
