//! What only shows when a VM starts, and the machine that its guest then finds.

use super::{cloudinit, command_line, emulator, values};
use crate::call::Call;
use crate::error::{Result, fail};
use crate::model::{Drive, Vm};
use crate::{BootSource, Cdrom, GuestDisk, GuestSpec, Nic};

fn check_files(call: &Call, vm: &Vm) -> Result<()> {
    if let Some(script) = vm.get("hookscript") {
        let prefix = format!("hookscript error for {} on pre-start: ", call.vmid);
        values::check_hookscript(call, script).map_err(|error| error.prefixed(prefix))?;
    }
    for drive in vm.drives().iter().filter(|it| !it.is_unused() && it.storage().is_some()) {
        let (storage, name) = call.parse_volume(drive.file())?;
        if !storage.holds(name.content) {
            fail!("storage '{}' does not support content-type '{}'", storage.id, name.content);
        }
        call.existing_volume(drive.file())?;
    }
    Ok(())
}

/// Checks that the VM can start, and builds its cloud-init image.
pub(super) fn prepare(call: &Call) -> Result<GuestSpec> {
    let vm = call.vm()?;
    let cloud_init = cloudinit::rebuild(call)?;
    check_files(call, &vm)?;
    command_line::check(call, &vm)?;
    emulator::launch(call, &vm)?;
    let nic = |slot: String| Nic {
        mac: vm.prop(&slot, "macaddr").unwrap_or_default().to_lowercase(),
        bridge: vm.prop(&slot, "bridge"),
        address: (cloud_init.as_ref())
            .and_then(|_| cloudinit::ip_config(call, &vm, &slot)?.get("ip")?.parse().ok()),
        slot,
    };
    let mut spec = GuestSpec {
        vmid: call.vmid,
        name: vm.get("name").unwrap_or_default().into(),
        uuid: vm.prop("smbios1", "uuid").unwrap_or_else(|| uuid::Uuid::nil().to_string()),
        has_agent: vm.has_agent(),
        nics: vm.slots("net").into_iter().map(nic).collect(),
        boot: boot_drives(&vm).iter().filter_map(|drive| source(call, drive)).collect(),
        cloud_init,
        ..GuestSpec::default()
    };
    for drive in vm.bus_drives() {
        let Some(found) = call.find_volume(drive.file()) else { continue };
        let (slot, volume) = (drive.slot.clone(), drive.file().to_owned());
        if drive.is_removable() {
            spec.cdroms.push(Cdrom {
                slot,
                volume,
                path: found.file.map(|file| file.to_path_buf()),
            });
        } else if !drive.is_cdrom() {
            spec.disks.push(GuestDisk { slot, volume, size: found.size });
        }
    }
    Ok(spec)
}

fn boot_drives(vm: &Vm) -> Vec<Drive> {
    let drives = vm.bus_drives();
    if vm.prop("boot", "order").is_some() {
        let named = |slot: String| drives.iter().find(|drive| drive.slot == slot).cloned();
        return vm.boot_order().into_iter().filter_map(named).collect();
    }
    // The old form: `c` is the disk that `bootdisk` names, and `d` any CD-ROM.
    let letters = vm.prop("boot", "legacy").unwrap_or_else(|| "cdn".into());
    let matching = |letter| {
        drives.iter().filter(move |drive| match letter {
            'c' => vm.get("bootdisk") == Some(&drive.slot),
            'd' => drive.is_cdrom(),
            _ => false,
        })
    };
    letters.chars().flat_map(matching).cloned().collect()
}

fn source(call: &Call, drive: &Drive) -> Option<BootSource> {
    if drive.is_removable() {
        return Some(BootSource::Iso(match call.find_volume(drive.file()).map(|it| it.origin) {
            Some(BootSource::Image(name)) => name,
            _ => call.parse_volume(drive.file()).ok()?.1.file_name,
        }));
    }
    call.find_volume(drive.file()).filter(|_| !drive.is_cdrom()).map(|volume| volume.origin)
}
