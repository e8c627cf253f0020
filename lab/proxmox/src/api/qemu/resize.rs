//! Growing a disk, and moving it to another storage.

use serde_json::Value;

use super::{disks, reassign};
use crate::call::Call;
use crate::error::{ApiError, Result, fail};
use crate::model::{Drive, Vm};
use crate::schema::parse_size;

fn load(call: &Call) -> Result<(Vm, Drive)> {
    let vm = call.unlocked_vm()?;
    match vm.drive(call.text("disk")) {
        Some(drive) => Ok((vm, drive)),
        None => fail!("disk '{}' does not exist", call.text("disk")),
    }
}

fn store(call: &Call, drive: &Drive) -> Result<()> {
    call.check_writable()?;
    call.edit(|vm| drop(vm.config.insert(drive.slot.clone(), drive.print())))
}

/// Every check happens in the task.
pub(crate) fn resize(call: &Call) -> Result<Value> {
    call.only_root_may_use(&["skiplock"])?;
    call.vm_task("resize", |call| async move {
        let _lock = call.lock().await?;
        call.vm()?.check_digest(call.get("digest"))?;
        let (_, mut drive) = load(&call)?;
        if drive.is_cdrom() {
            fail!("you can't resize a cdrom");
        }
        let (storage, name) = call.parse_volume(drive.file())?;
        call.require_space(&storage.id)?;
        let mut volume = call.existing_volume(drive.file())?;
        let size = match call.text("size").strip_prefix('+') {
            Some(more) => volume.size.saturating_add(parse_size(more).unwrap_or_default()),
            None => parse_size(call.text("size")).unwrap_or_default(),
        };
        if size < volume.size {
            fail!("shrinking disks is not supported");
        }
        call.work().await?;
        if size == volume.size {
            return Ok(());
        }
        if name.format == "vmdk" {
            fail!("can't resize this image format");
        }
        volume.size = storage.rounded(size);
        call.cluster().volumes.insert(storage.key(&call.node, drive.file()), volume);
        drive.set_size(size);
        store(&call, &drive)
    })
}

pub(crate) fn move_disk(call: &Call) -> Result<Value> {
    let problem = match (call.get("storage"), call.number("target-vmid")) {
        (Some(storage), None) => {
            call.require_space(storage)?;
            load_movable(call)?;
            return call.vm_task("qmmove", run_move);
        }
        (None, Some(target)) => return reassign::reassign(call, target),
        (Some(_), Some(_)) => "either set 'storage' or 'target-vmid', but not both",
        (None, None) => "both 'storage' and 'target-vmid' missing, either needs to be set",
    };
    Err(ApiError::parameters(["storage", "target-vmid"].map(|n| (n.into(), problem.into())).into()))
}

fn load_movable(call: &Call) -> Result<(Vm, Drive)> {
    let (vm, drive) = load(call)?;
    if vm.check_digest(call.get("digest")).is_err() {
        fail!("detected modified configuration - file changed by other user? Try again.");
    }
    if drive.is_removable() {
        fail!("you can't move a cdrom");
    }
    let (source, name) = call.parse_volume(drive.file())?;
    if source.id == call.text("storage")
        && call.get("format").is_none_or(|format| format == name.format)
    {
        fail!("you can't move to the same storage with same format");
    }
    call.image_storage(call.text("storage"))?;
    if call.flag("delete") && vm.is_held_elsewhere(&drive) {
        fail!("you can't move a disk with snapshots and delete the source");
    }
    Ok((vm, drive))
}

async fn run_move(call: Call) -> Result<()> {
    let _lock = call.lock().await?;
    let (vm, mut drive) = load_movable(&call)?;
    let old = drive.file().to_owned();
    let copied = async {
        if vm.is_running() && drive.slot == "tpmstate0" {
            fail!("cannot move TPM state while VM is running");
        }
        call.log(format!("create full clone of drive {} ({old})", drive.slot));
        call.work().await?;
        let storage = call.image_storage(call.text("storage"))?;
        disks::copy(&call, &mut drive, storage, call.get("format"), call.vmid).await
    };
    copied.await.map_err(|error| error.prefixed("storage migration failed: "))?;
    if vm.flag("template") {
        disks::make_base(&call, &mut drive)?;
    }
    if let Err(error) = store(&call, &drive) {
        call.discard(&[drive.file().into()]).await;
        return Err(error.prefixed("storage migration failed: "));
    }
    if call.flag("delete") {
        call.discard(&[old]).await;
    } else {
        let key = call.edit(|vm| vm.add_unused(&old))?;
        call.log(format!("adding source volume '{old}' as '{key}' to config"));
    }
    Ok(())
}
