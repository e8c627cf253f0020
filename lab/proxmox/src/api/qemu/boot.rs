//! What only shows when a VM starts, and the machine that its guest then finds.

use super::cloudinit;
use crate::call::Call;
use crate::error::{Result, fail};
use crate::model::{Drive, NODE_CPUS, Vm};
use crate::schema::{Map, family};
use crate::{BootSource, Cdrom, GuestDisk, GuestSpec, Nic, Version};

pub(super) fn check_bridge(call: &Call, nic: &Map) -> Result<()> {
    match nic.get("bridge") {
        Some(bridge) if !call.server.layout.bridges.contains(bridge) => {
            fail!("bridge '{bridge}' does not exist")
        }
        _ => Ok(()),
    }
}

fn check_hardware(call: &Call, vm: &Vm) -> Result<()> {
    if vm.max_cpus() > NODE_CPUS {
        fail!("MAX {NODE_CPUS} vcpus allowed per VM on this node");
    }
    if vm.can_hotplug("memory") && !vm.flag("numa") {
        fail!("NUMA needs to be enabled for memory hotplug");
    }
    let is_q35 = vm.get("machine").is_some_and(|machine| machine.contains("q35"));
    if !is_q35
        && vm.slots("hostpci").iter().any(|slot| vm.prop(slot, "pcie").as_deref() == Some("1"))
    {
        fail!("q35 machine model is not enabled");
    }
    if vm.get("bios") == Some("ovmf") && vm.get("efidisk0").is_none() {
        call.warn("no efidisk configured! Using temporary efivars disk.");
    }
    for drive in vm.drives().iter().filter(|drive| !drive.is_unused()) {
        if drive.storage().is_some() {
            call.existing_volume(drive.file())?;
        }
        let shares_controller =
            family(&drive.slot) == "scsi" && vm.get("scsihw") != Some("virtio-scsi-single");
        if shares_controller && drive.get("iothread") == Some("1") {
            call.warn("iothread is only valid with virtio disk or virtio-scsi-single controller, ignoring");
        }
    }
    for slot in vm.slots("net") {
        let nic = call.schema().props(&slot, &vm.config[&slot]);
        match check_bridge(call, &nic) {
            // Version 9 reads a VirtIO NIC's bridge for its MTU. Otherwise only QEMU finds out.
            Err(error) if call.server.version != Version::V9 || nic["model"] != "virtio" => {
                call.log(error.to_string());
                fail!("start failed: QEMU exited with code 1");
            }
            checked => checked?,
        }
    }
    Ok(())
}

/// Checks that the VM can start, and builds its cloud-init image.
pub(super) fn prepare(call: &Call) -> Result<GuestSpec> {
    let vm = call.vm()?;
    let cloud_init = cloudinit::rebuild(call)?;
    check_hardware(call, &vm)?;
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
