//! Destroying a VM.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::call::Call;
use crate::error::{Result, fail};

pub(crate) fn destroy(call: &Call) -> Result<Value> {
    call.only_root_may_use(&["skiplock"])?;
    check(call)?;
    call.vm_task("qmdestroy", run)
}

fn check(call: &Call) -> Result<()> {
    let (vm, vmid) = (call.vm()?, call.vmid);
    vm.check_protection(&format!("can't remove VM {vmid}"))?;
    if call.cluster().ha.contains_key(&vmid) && !call.flag("purge") {
        fail!("unable to remove VM {vmid} - used in HA resources and purge parameter not set.");
    }
    if vm.is_running() {
        fail!("VM {vmid} is running - destroy failed");
    }
    Ok(())
}

/// pve-storage's `vdisk_list`. It fails if any storage for disks is offline, and by then the VM's
/// own disks are gone.
fn unreferenced(call: &Call) -> Result<Vec<String>> {
    let mut volids = Vec::new();
    let storages = call.server.layout.storages.iter();
    for storage in storages.filter(|it| it.is_on(&call.node) && it.holds("images")) {
        call.activate(storage)?;
        let volumes = call.cluster().volumes_on(storage, &call.node).into_iter();
        volids.extend(volumes.filter(|(_, it, _)| it.owner == Some(call.vmid)).map(|(id, ..)| id));
    }
    Ok(volids)
}

async fn run(call: Call) -> Result<()> {
    let _lock = call.lock().await?;
    check(&call)?;
    let vm = call.unlocked_vm()?;
    // A disk that only a snapshot holds is not among them.
    let volids: BTreeSet<_> = (vm.all_drives().into_iter())
        .filter(|drive| !drive.is_removable() && call.owns(drive.file()))
        .map(|drive| drive.file().to_owned())
        .chain(vm.saved_states())
        .collect();
    for volid in volids.iter().filter(|_| vm.flag("template")) {
        let (storage, _) = call.parse_volume(volid)?;
        if call.cluster().has_linked_clones(storage, &call.node, volid) {
            fail!("base volume '{volid}' is still in use by linked cloned");
        }
    }
    call.work().await?;

    for volid in volids {
        if let Err(error) = call.free(&volid).await {
            call.warn(&format!("Could not remove disk '{volid}', check manually: {error}"));
        }
    }
    if call.flag("destroy-unreferenced-disks") {
        for volid in unreferenced(&call)? {
            if let Err(error) = call.free(&volid).await {
                call.warn(&error.to_string());
            }
        }
    }
    call.check_writable()?;
    if call.flag("purge") {
        call.log(format!("purging VM {} from related configurations..", call.vmid));
        if call.cluster().ha.contains_key(&call.vmid) {
            call.log(format!("NOTE: removed VM {} from HA resource configuration.", call.vmid));
        }
    }
    // Before the ID is free again, so that the guest of a new VM is not the one destroyed.
    call.server.guests.destroy(call.vmid).await;
    let mut cluster = call.cluster();
    cluster.ha.remove(&call.vmid);
    cluster.set_pool(call.vmid, None);
    cluster.vms.remove(&call.vmid);
    Ok(())
}
