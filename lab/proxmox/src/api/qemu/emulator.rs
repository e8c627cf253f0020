//! What QEMU itself refuses, in the words of QEMU 10.0.

use super::{command_line, dimms};
use crate::Version;
use crate::call::Call;
use crate::error::{Result, fail};
use crate::model::{Drive, MIB, Vm};
use crate::schema::split_list;

/// QEMU's complaint is only in the task's log.
pub(super) fn launch(call: &Call, vm: &Vm) -> Result<()> {
    let checked = check_processors(vm).and(check_numa(vm)).and(check_devices(call, vm));
    if let Err(complaint) = checked {
        call.log(format!("kvm: {complaint}"));
        fail!("start failed: QEMU exited with code 1");
    }
    Ok(())
}

fn check_processors(vm: &Vm) -> Result<()> {
    if vm.get("kvm") == Some("0") && vm.prop("cpu", "cputype").as_deref() == Some("host") {
        fail!("CPU model 'host' requires KVM or HVF");
    }
    let most = vm.max_cpus();
    match vm.number("vcpus") {
        Some(count) if count > most => fail!(
            "Invalid CPU topology: maxcpus must be equal to or greater than smp: maxcpus ({most}) < smp_cpus ({count})"
        ),
        _ => Ok(()),
    }
}

fn check_numa(vm: &Vm) -> Result<()> {
    if !vm.flag("numa") {
        return Ok(());
    }
    let (nodes, most) = (vm.slots("numa"), vm.max_cpus());
    for node in &nodes {
        let cpus = vm.prop(node, "cpus").unwrap_or_default();
        let ends = split_list(&cpus).flat_map(|range| range.split('-'));
        if ends.flat_map(str::parse::<u64>).any(|index| index >= most) {
            fail!("CPU index ({most}) should be smaller than maxcpus ({most})");
        }
    }
    if let Some(gap) = (0..nodes.len()).find(|id| vm.get(&format!("numa{id}")).is_none()) {
        fail!("numa: Node ID missing: {gap}");
    }
    // Without nodes of its own, each socket gets an equal share.
    let mib = if vm.can_hotplug("memory") { dimms::static_memory(vm) } else { vm.memory_mib() };
    if nodes.is_empty() && !(mib * MIB).is_multiple_of(vm.number("sockets").unwrap_or(1)) {
        fail!("total memory for NUMA nodes should equal RAM size ({:#x})", mib * MIB);
    }
    Ok(())
}

fn check_devices(call: &Call, vm: &Vm) -> Result<()> {
    for drive in vm.bus_drives() {
        check_drive(&drive)?;
        // Since qemu-server 8.0.7, these two go on controllers of their own.
        let is_second_unit = matches!(&*drive.slot, "ide1" | "ide3");
        if is_second_unit && vm.is_q35() && call.server.version == Version::V8_0 {
            fail!("Can't create IDE unit 1, bus supports only 1 units");
        }
    }
    for slot in vm.slots("net") {
        command_line::check_bridge(call, &call.schema().props(&slot, &vm.config[&slot]))?;
    }
    let slots = vm.slots("net").into_iter().chain(["watchdog".into()]);
    slots.filter_map(|slot| vm.prop(&slot, "model")).try_for_each(|model| check_model(&model))?;
    if let Some(mib) = vm.prop("vga", "memory")
        && vm.prop("vga", "type").as_deref() == Some("cirrus")
        && !matches!(&*mib, "4" | "8" | "16")
    {
        fail!("Invalid cirrus_vga ram size '{mib}'");
    }
    let has_spice =
        vm.prop("vga", "type").is_some_and(|it| it.starts_with("qxl") || it.starts_with("virtio"));
    if vm.get("audio0").is_some()
        && vm.prop("audio0", "driver").as_deref() != Some("none")
        && !has_spice
    {
        fail!("Cannot use spice audio without -spice");
    }
    let shared = vm.prop("ivshmem", "size").and_then(|mib| mib.parse::<u64>().ok());
    if shared.is_some_and(|mib| !mib.is_power_of_two()) {
        fail!("pci_register_bar: Assertion `is_power_of_2(size)' failed.");
    }
    Ok(())
}

/// The server gives every card and watchdog a PCI address.
pub(super) fn check_model(model: &str) -> Result<()> {
    if matches!(model, "ne2k_isa" | "ib700") {
        fail!("Device '{model}' can't go on PCI bus");
    }
    Ok(())
}

/// Also for a drive that is plugged in.
pub(super) fn check_drive(drive: &Drive) -> Result<()> {
    let is_direct =
        drive.get("cache").map_or(!drive.is_cdrom(), |mode| matches!(mode, "none" | "directsync"));
    if drive.get("aio") == Some("native") && !is_direct && drive.file() != "none" {
        fail!(
            "aio=native was specified, but it requires cache.direct=on, which was not specified."
        );
    }
    check_limits(drive)
}

/// Also for limits that change while the VM runs.
pub(super) fn check_limits(drive: &Drive) -> Result<()> {
    let limit = |name: &str| drive.get(name).and_then(|it| it.parse::<f64>().ok()).unwrap_or(0.0);
    for name in ["mbps", "mbps_rd", "mbps_wr", "iops", "iops_rd", "iops_wr"] {
        let (steady, burst) = (limit(name), limit(&format!("{name}_max")));
        if burst > 0.0 && steady == 0.0 {
            fail!("bps_max/iops_max require corresponding bps/iops values");
        }
        if burst > 0.0 && burst < steady {
            fail!("bps_max/iops_max cannot be lower than bps/iops");
        }
    }
    Ok(())
}
