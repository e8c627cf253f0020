use std::time::{Duration, Instant};

use slipway_api::{Error, Kind, Result};
use slipway_plugin::{Context, Diagnostic};
use slipway_proxmox::Config;
use slipway_wait::Deadline;

use super::devices::volume::Drive;
use super::machine::{Machine, Owner, owner, refusal};
use super::preflight::is_protected;
use super::{Vm, seed};
use crate::Proxmox;
use crate::jobs::Risk;

/// Its disks are about to go, so a guest that ignores the request is not worth a long wait.
const GRACE: u64 = 30;
/// A destroy that was quicker than this cannot have given up on a storage's lock.
const LOCK_WAIT: Duration = Duration::from_secs(10);

/// A VM that we asked the server to destroy, and the volumes that should go with it.
struct Remains<'a> {
    machine: Machine<'a>,
    volumes: Vec<String>,
}

pub async fn delete(vm: &Vm, proxmox: &Proxmox, cx: &Context) -> Result<()> {
    // Set once the server has been asked to destroy the VM.
    let mut in_doubt = None;
    let is_default = vm.timeout_shutdown_vm == Vm::TIMEOUT_SHUTDOWN_VM.default();
    let mut grace =
        (!vm.stop_on_destroy).then_some(if is_default { GRACE } else { vm.timeout_shutdown_vm });
    let seconds = vm.timeout_stop_vm.saturating_add(grace.unwrap_or_default());
    let deadline = cx.deadline(Duration::from_secs(seconds));
    let mut retry = slipway_proxmox::retry(&deadline, format!("{} to be deleted", vm.label()));
    let mut may_run = vm.should_run();
    // To find unreferenced disks, the server activates every storage once the VM's own disks are
    // gone, and gives up if one is offline. Then we search the others ourselves.
    let mut outage = None;

    // Every try starts by finding the VM: after a lost reply, its ID may already be another's.
    while let Err(error) =
        try_delete(vm, proxmox, cx, may_run.then_some(grace), &mut in_doubt, &mut outage, &deadline)
            .await
    {
        (may_run, grace) = (true, None);
        let mut is_news =
            error.kind == Kind::Missing || slipway_proxmox::VmCondition::Running.caused(&error);
        if let Some(Remains { machine, .. }) = &in_doubt
            && error.kind == Kind::Refused
            && vm.delete_unreferenced_disks_on_destroy
            && outage.is_none()
        {
            let worded = slipway_proxmox::blames_a_storage(&error).then(|| error.message.clone());
            outage = machine.outage(&Config::default()).await.unwrap_or_default().or(worded);
            is_news = outage.is_some();
        }
        let error = if is_news { error.with_kind(Kind::Stale) } else { error };
        if let Err(error) = retry.after(error).await {
            if let Some(remains) = &mut in_doubt {
                remains.machine.eject_deleted_seed(vm).await;
            }
            return Err(error);
        }
    }
    let deadline = cx.deadline(Duration::from_secs(vm.timeout_stop_vm));
    let Some(Remains { machine, volumes }) = in_doubt else {
        return seed::discard(proxmox, cx, vm, None, &deadline).await;
    };
    if let Some(cause) = outage.filter(|_| vm.delete_unreferenced_disks_on_destroy) {
        machine.sweep(|_| true, &deadline).await;
        let summary = format!("A storage was not searched for disks of {}", vm.label());
        let advice = format!("Once it is back, look there for vm-{}-*.", machine.qemu.id);
        cx.report(Diagnostic::warning(summary, format!("{cause}.")).advise(advice));
    } else if !volumes.is_empty() {
        machine.sweep(|volume| volumes.contains(&volume.volid), &deadline).await;
    }
    Ok(())
}

async fn try_delete<'a>(
    vm: &Vm,
    proxmox: &'a Proxmox,
    cx: &'a Context,
    stop: Option<Option<u64>>,
    in_doubt: &mut Option<Remains<'a>>,
    outage: &mut Option<String>,
    deadline: &Deadline,
) -> Result<()> {
    let Some(id) = vm.vm_id else { return Ok(()) };
    let Some((mut machine, snapshot)) = Machine::find(proxmox, cx, id).await? else {
        return Ok(());
    };
    match (owner(vm, &snapshot), &snapshot.lock) {
        (Owner::Another, _) => return Ok(()),
        (_, Some(lock)) => return Err(Error::new(Kind::Busy, format!("VM is locked ({lock})"))),
        _ => {}
    }
    // Whatever would refuse the delete must do so before the VM is stopped.
    if is_protected(&snapshot.config) {
        return Err(refusal(
            "it is protected. Apply `protection = false` first; if the VM is tainted, `untaint` it for that",
        ));
    }
    // The listing is free, but learns of an outage only after minutes.
    let listing = proxmox.listing.get(&proxmox.client, false).await?;
    let mut storages = listing.storages.iter().filter(|it| it.node == machine.qemu.node);
    if outage.is_some() || storages.any(|it| it.status != "available") {
        *outage = machine.outage(&snapshot.config).await?.or(outage.clone());
    }
    if machine.listed.hastate.take().is_some() {
        if !vm.purge_on_destroy {
            return Err(refusal(
                "it is under HA, and `purge_on_destroy` is off. Take it out of HA first",
            ));
        }
        // HA would only note a stop, and might start the VM again.
        let left = proxmox.client.leave_ha(id).await;
        let listing = proxmox.listing.get(&proxmox.client, true).await?;
        if listing.guests.iter().any(|guest| guest.vmid == id && guest.hastate.is_some()) {
            left?;
        }
    }
    match stop {
        // Another's shutdown may hold the lock, and only a stop overrules it.
        Some(Some(grace)) => {
            let task = machine.qemu.shut_down(Duration::from_secs(grace)).await?;
            task.finish(deadline).await?;
        }
        Some(None) => machine.power_off(None, vm).await?,
        None => {}
    }
    if in_doubt.is_none() {
        // First, since the refresh after a failure would forget a VM that is gone, and so its ISO.
        seed::discard(proxmox, cx, vm, None, deadline).await?;
    }
    let drives = snapshot.config.keys().filter_map(|key| Drive::at(&snapshot.config, key));
    let volumes: Vec<_> =
        drives.filter(|drive| drive.is_owned_by(id)).map(|drive| drive.volume).collect();
    let storage = volumes.first().map(|volume| volume.storage.as_str()).unwrap_or_default();
    let _room = proxmox.room_on(&machine.qemu.node, storage, Risk::Leak, cx).await?;
    let deadline = &machine.deadline(vm.timeout_stop_vm);
    let (qemu, started) = (machine.qemu.clone(), Instant::now());
    *in_doubt =
        Some(Remains { machine, volumes: volumes.iter().map(ToString::to_string).collect() });
    let searches = vm.delete_unreferenced_disks_on_destroy && outage.is_none();
    let task = qemu.destroy(vm.purge_on_destroy, searches).await?;
    // Older servers do not count a disk that they could not free as a warning.
    if !task.warns(deadline).await? && started.elapsed() < LOCK_WAIT {
        in_doubt.iter_mut().for_each(|remains| remains.volumes.clear());
    }
    Ok(())
}

impl Machine<'_> {
    /// Names a storage for disks that is offline. One that holds a volume in `config` is an error.
    async fn outage(&self, config: &Config) -> Result<Option<String>> {
        let (node, id) = (&self.qemu.node, self.qemu.id);
        let mut offline = self.proxmox.client.storages(node, None).await?;
        offline.retain(|storage| storage.is_offline());
        for drive in config.keys().filter_map(|slot| Drive::at(config, slot)) {
            let (volume, storage) = (&drive.volume, &drive.volume.storage);
            if drive.is_owned_by(id) && offline.iter().any(|it| it.storage == *storage) {
                return Err(refusal(format!(
                    "its disk {volume} is on a storage that is offline on {node}. Bring the storage \
                     back, or run `pvesm set {storage} --disable 1` to destroy the VM and leave the disk"
                )));
            }
        }
        let found = offline.iter().find(|storage| storage.allows("images"));
        Ok(found.map(|it| format!("The storage {:?} is offline on {node}", it.storage)))
    }
}
