use std::time::{Duration, Instant};

use slipway_plugin::Context;
use slipway_proxmox::{Error, Kind, Result, Retry};
use slipway_wait::Deadline;

use super::devices::volume::Drive;
use super::machine::{Machine, Owner, owner, refusal};
use super::{Vm, seed};
use crate::providers::proxmox::Proxmox;
use crate::providers::proxmox::jobs::Risk;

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
    let mut retry = Retry::new(&deadline, format!("{} to be deleted", vm.label()));
    let mut may_run = vm.should_run();

    // Every try starts by finding the VM: after a lost reply, its ID may already be another's.
    while let Err(error) =
        try_delete(vm, proxmox, cx, may_run.then_some(grace), &mut in_doubt, &deadline).await
    {
        (may_run, grace) = (true, None);
        let is_news = matches!(error.kind, Kind::Running | Kind::Missing);
        let error = if is_news { Error { kind: Kind::Stale, ..error } } else { error };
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
    if !volumes.is_empty() {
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
    if snapshot.config.get("protection") == Some("1") {
        return Err(refusal("it is protected. Apply `protection = false` first"));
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
    let task = qemu.destroy(vm.purge_on_destroy, vm.delete_unreferenced_disks_on_destroy).await?;
    // Older servers do not count a disk that they could not free as a warning.
    if !task.warns(deadline).await? && started.elapsed() < LOCK_WAIT {
        in_doubt.iter_mut().for_each(|remains| remains.volumes.clear());
    }
    Ok(())
}
