//! Giving a disk to another VM. The volume is renamed, then one config is written, then the other,
//! and a failure undoes none of that.

use serde_json::Value;

use super::{update, values};
use crate::call::Call;
use crate::error::{ApiError, Result, fail};
use crate::locks::USUAL_WAIT;
use crate::model::{Drive, Vm};
use crate::schema::{Map, family};

pub(super) fn reassign(call: &Call, target: u32) -> Result<Value> {
    call.require(&format!("/vms/{target}"), &["VM.Config.Disk"])?;
    if target == call.vmid {
        let problem = "must be different than source VMID to reassign disk";
        return Err(ApiError::parameter("target-vmid", problem));
    }
    let drive = load(call, target)?;
    call.require_space(drive.storage().unwrap_or_default())?;
    call.check_worker()?;
    let id = format!("{}-{}>{target}-{}", call.vmid, call.text("disk"), drive.slot);
    Ok(call.spawn("qmmove", &id, |call| run(call, target)).upid.as_str().into())
}

/// The drive as the other VM is to have it. Runs before the locks are taken, and again under them.
fn load(call: &Call, target: u32) -> Result<Drive> {
    let (from, to) = load_vms(call, target)?;
    let disk = call.text("disk");
    let slot = call.get("target-disk").unwrap_or(disk);
    let Some(drive) = from.drive(disk) else {
        fail!("Disk '{disk}' for VM '{}' does not exist", call.vmid);
    };
    // A disk that is only pending does not count.
    if to.get(slot).is_some() {
        fail!("Target disk key '{slot}' is already in use for VM '{target}'");
    }
    if drive.is_removable() {
        fail!("CD drive contents can't be moved to another VM");
    }
    if drive.storage().is_none() {
        fail!("Volume '{}' not managed by PVE", drive.file());
    }
    if from.is_held_elsewhere(&drive) {
        fail!("Can't move disk used by a snapshot to another VM");
    }
    if call.parse_volume(drive.file())?.1.is_base() {
        fail!("Storage does not support moving of this disk to another VM");
    }
    if from.is_running() && !drive.is_unused() {
        fail!("Cannot move disk to another VM while the source VM is running - detach first");
    }
    let text = if family(slot) == "unused" { drive.file().into() } else { drive.print() };
    let moved = Drive::parse(call.schema(), slot, &text);
    match call.schema().check_props(slot, &text) {
        Ok(()) if moved.is_coherent() => Ok(moved),
        checked => fail!(
            "failed to parse source disk for target disk format - {}",
            checked.err().unwrap_or_default()
        ),
    }
}

fn load_vms(call: &Call, target: u32) -> Result<(Vm, Vm)> {
    let node_of = |vmid| call.cluster().vms.get(&vmid).map(|vm| vm.node.clone());
    match (node_of(call.vmid), node_of(target)) {
        (None, _) => fail!("could not find VM {}", call.vmid),
        (_, None) => fail!("could not find target VM {target}"),
        (Some(one), Some(other)) if one != other => {
            fail!("Both VMs need to be on the same node ({one} != {other})")
        }
        _ => {}
    }
    let (from, to) = (call.unlocked_vm()?, call.about(&call.node, target).unlocked_vm()?);
    if from.flag("template") || to.flag("template") {
        fail!("Can't move disks from or to template VMs");
    }
    for (vmid, vm, digest) in [(call.vmid, &from, "digest"), (target, &to, "target-digest")] {
        if vm.check_digest(call.get(digest)).is_err() {
            fail!(
                "VM {vmid}: detected modified configuration - file changed by other user? Try again."
            );
        }
    }
    Ok((from, to))
}

async fn run(call: Call, target: u32) -> Result<()> {
    let _locks = (call.lock().await?, call.lock_vm(target, USUAL_WAIT).await?);
    let mut drive = load(&call, target)?;
    let (vmid, disk, slot) = (call.vmid, call.text("disk"), drive.slot.clone());
    call.log(format!("reassign disk '{disk}' from VM '{vmid}' as '{slot}' to VM '{target}'"));
    call.work().await?;
    let renamed = call.rename_volume(drive.file(), target).await?;
    drive.props.insert("file".into(), renamed);

    let mut boot = call.vm()?.boot_devices();
    let was_bootable = boot.iter().any(|device| device == disk);
    if was_bootable {
        call.log(format!("removing disk '{disk}' from boot order config"));
        boot.retain(|device| device != disk);
    }
    call.log(format!("removing disk '{disk}' from VM '{vmid}' config"));
    call.check_writable()?;
    call.edit(|vm| {
        vm.config.remove(disk);
        if was_bootable {
            vm.config.insert("boot".into(), values::boot_order(&boot));
        }
    })?;

    let params = Map::from([(slot, drive.print())]);
    let attach = Call { params, task: call.task.clone(), ..call.about(&call.node, target) };
    if drive.is_unused() {
        return attach.edit(|vm| vm.config.extend(attach.params.clone()));
    }
    update::under_lock(attach).await
}
