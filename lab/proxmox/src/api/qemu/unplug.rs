//! Taking hardware out of a running VM, which the guest has to agree to.

use crate::GuestOs;
use crate::call::Call;
use crate::error::{ApiError, Result, fail};
use crate::model::{Vm, is_drive};
use crate::schema::family;

/// How long the server watches for a device, a SCSI controller, a CPU and a memory module to go,
/// in seconds.
const DEVICE_WAIT: f64 = 6.0;
const CONTROLLER_WAIT: f64 = 16.0;
const CPU_WAIT: f64 = 6.0;
const MODULE_WAIT: f64 = 21.0;

/// Firmware lets go of nothing.
async fn is_ignored(call: &Call, vm: &Vm, seconds: f64) -> bool {
    let has_os = vm.power.as_ref().is_some_and(|power| power.os == GuestOs::Running);
    if has_os && call.server.guests.releases_devices(call.vmid).await {
        return false;
    }
    call.server.sleep(seconds).await;
    true
}

/// qemu-server's `vm_deviceunplug`. What is out already needs nothing.
pub(super) async fn device(call: &Call, vm: &Vm, key: &str) -> Result<()> {
    let is_out = |key: &str| vm.power.as_ref().is_some_and(|power| power.unplugged.contains(key));
    if is_out(key) {
        return Ok(());
    }
    // It goes by the boot order that is in force.
    let boots = match vm.prop("boot", "order") {
        Some(_) => is_drive(key) && vm.boot_order().iter().any(|device| device == key),
        None => vm.get("bootdisk") == Some(key),
    };
    if boots {
        fail!("can't unplug bootdisk '{key}'");
    }
    let busy =
        |device: &str| fail!("error on hot-unplugging device '{device}' - still busy in guest?");
    match family(key) {
        "ide" | "sata" => fail!("can't unplug device '{key}'"),
        "virtio" | "net" if is_ignored(call, vm, DEVICE_WAIT).await => return busy(key),
        _ => {}
    }
    call.edit(|vm| vm.power.as_mut().map(|power| power.unplugged.insert(key.into())))?;

    // A SCSI disk needs no consent, but a controller that it leaves empty does.
    let controller = match key.strip_prefix("scsi") {
        Some(index) if vm.get("scsihw") == Some("virtio-scsi-single") => {
            format!("virtioscsi{index}")
        }
        Some(_) if vm.slots("scsi").iter().all(|slot| slot == key || is_out(slot)) => {
            "scsihw0".into()
        }
        _ => return Ok(()),
    };
    if is_ignored(call, vm, CONTROLLER_WAIT).await { busy(&controller) } else { Ok(()) }
}

pub(super) async fn last_cpu(call: &Call, vm: &Vm, count: u64) -> Result<()> {
    if is_ignored(call, vm, CPU_WAIT).await {
        return Err(ApiError::parameter("vcpus", format!("error unplugging cpu{count}")));
    }
    Ok(())
}

pub(super) async fn last_module(call: &Call, vm: &Vm, index: usize) -> Result<()> {
    if is_ignored(call, vm, MODULE_WAIT).await {
        return Err(ApiError::parameter(&format!("dimm{index}"), "error unplug memory module"));
    }
    Ok(())
}
