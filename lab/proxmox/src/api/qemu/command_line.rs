//! What qemu-server refuses while it builds QEMU's command line, in `config_to_command`. The API
//! took all of it.

use super::dimms;
use crate::Version;
use crate::call::Call;
use crate::error::{Result, fail};
use crate::model::{NODE_CPUS, Vm};
use crate::schema::{Map, family, is_32_bit_cpu, is_arm_cpu, regex};

const BRIDGE_MTU: u64 = 1500;

pub(super) fn check(call: &Call, vm: &Vm) -> Result<()> {
    check_machine_version(call, vm)?;
    check_firmware(call, vm)?;
    check_host_devices(vm)?;
    check_processors(vm)?;
    check_memory(vm)?;
    for drive in vm.bus_drives() {
        let shares_controller =
            family(&drive.slot) == "scsi" && vm.get("scsihw") != Some("virtio-scsi-single");
        if shares_controller && drive.get("iothread") == Some("1") {
            call.warn("iothread is only valid with virtio disk or virtio-scsi-single controller, ignoring");
        }
    }
    vm.slots("net")
        .iter()
        .try_for_each(|slot| check_card(call, slot, &call.schema().props(slot, &vm.config[slot])))
}

/// Proxmox's own revisions of a machine version, from the table in `Machine.pm`.
pub(super) fn highest_revision(version: &str) -> u64 {
    match version {
        "4.1" | "11.0" => 2,
        "9.2" | "10.0" => 1,
        _ => 0,
    }
}

fn check_machine_version(call: &Call, vm: &Vm) -> Result<()> {
    let kind = vm.prop("machine", "type").unwrap_or_default();
    let Some(parts) = regex!(r"-([0-9]+\.[0-9]+)[0-9.]*(?:\+pve([0-9]+))?").captures(&kind) else {
        return Ok(());
    };
    let numbers = |text: &str| -> Vec<u64> { text.split('.').flat_map(str::parse).collect() };
    let (qemu, node, version) = (call.server.qemu, &call.node, &parts[1]);
    if numbers(version) > numbers(qemu) {
        fail!(
            "Installed QEMU version '{qemu}' is too old to run machine type '{kind}', please upgrade node '{node}'"
        );
    }
    let highest = highest_revision(version);
    if parts.get(2).is_some_and(|revision| numbers(revision.as_str()) > vec![highest]) {
        fail!(
            "Installed qemu-server (max feature level for {version} is pve{highest}) is too old to run machine type '{kind}', please upgrade node '{node}'"
        );
    }
    Ok(())
}

fn check_firmware(call: &Call, vm: &Vm) -> Result<()> {
    if vm.get("bios") != Some("ovmf") {
        if vm.get("amd-sev").is_some() {
            fail!("To use AMD SEV, you need to change the BIOS to OVMF.");
        }
        return Ok(());
    }
    if vm.prop("cpu", "cputype").is_some_and(|model| is_32_bit_cpu(&model)) {
        fail!("OVMF (UEFI) BIOS is not supported on 32-bit CPU types");
    }
    match (vm.prop("amd-sev", "type").as_deref(), vm.get("efidisk0")) {
        (Some("snp"), Some(_)) => call.warn(
            "EFI disks are not supported with Confidential Virtual Machines and will be ignored",
        ),
        (Some("snp"), None) | (_, Some(_)) => {}
        (_, None) => call.warn("no efidisk configured! Using temporary efivars disk."),
    }
    Ok(())
}

fn check_host_devices(vm: &Vm) -> Result<()> {
    if let Some(slot) = (5..14).map(|port| format!("usb{port}")).find(|slot| vm.get(slot).is_some())
        && !vm.has_modern_usb()
    {
        fail!(
            "using {slot} is only possible with machine type >= 7.1 and ostype l26 or windows > 7"
        );
    }
    for slot in vm.slots("hostpci") {
        match (vm.prop(&slot, "host"), vm.prop(&slot, "mapping")) {
            (Some(_), Some(_)) => fail!("Cannot set both 'host' and 'mapping'."),
            (None, None) => fail!("Either 'host' or 'mapping' must be set."),
            _ if vm.prop(&slot, "pcie").as_deref() == Some("1") && !vm.is_q35() => {
                fail!("q35 machine model is not enabled")
            }
            _ => {}
        }
    }
    let exposes_acls = |slot: &String| vm.prop(slot, "expose-acl").as_deref() == Some("1");
    if vm.is_windows() && vm.slots("virtiofs").iter().any(exposes_acls) {
        fail!(
            "Please disable ACLs for virtiofs on Windows VMs, otherwise the virtiofs shared directory cannot be mounted."
        );
    }
    Ok(())
}

fn check_processors(vm: &Vm) -> Result<()> {
    if vm.max_cpus() > NODE_CPUS {
        fail!("MAX {NODE_CPUS} vcpus allowed per VM on this node");
    }
    let arch = vm.get("arch").unwrap_or("x86_64");
    if let Some(model) = vm.prop("cpu", "cputype")
        && !(model == "max" || model.starts_with("custom-"))
        && is_arm_cpu(&model) != (arch == "aarch64")
    {
        fail!("CPU model '{model}' does not exist for configured vCPU architecture '{arch}'");
    }
    Ok(())
}

fn check_memory(vm: &Vm) -> Result<()> {
    let (memory, nodes) = (vm.memory_mib(), vm.slots("numa"));
    if vm.can_hotplug("memory") {
        check_pluggable_memory(vm)?;
    }
    if !vm.flag("numa") {
        if vm.get("hugepages").is_some() {
            fail!("numa needs to be enabled to use hugepages");
        }
        return Ok(());
    }
    let mut total = 0.0;
    for node in &nodes {
        match vm.prop(node, "memory").and_then(|mib| mib.parse::<f64>().ok()) {
            Some(mib) if mib != 0.0 => total += mib,
            _ => fail!("missing NUMA node{} memory value", &node["numa".len()..]),
        }
        match (vm.prop(node, "hostnodes"), vm.prop(node, "policy")) {
            (Some(hosts), None) => fail!("you need to define a policy for hostnode {hosts}"),
            (None, _) if vm.get("hugepages").is_some() => {
                fail!("numa hostnodes need to be defined to use hugepages")
            }
            _ => {}
        }
    }
    if !nodes.is_empty() && total != memory as f64 {
        fail!("total memory for NUMA nodes must be equal to vm static memory");
    }
    Ok(())
}

fn check_pluggable_memory(vm: &Vm) -> Result<()> {
    let (memory, least) = (vm.memory_mib(), dimms::static_memory(vm));
    if !vm.flag("numa") {
        fail!("NUMA needs to be enabled for memory hotplug");
    }
    if !vm.slots("numa").is_empty() {
        fail!("cannot enable memory hotplugging with custom NUMA topology");
    }
    if memory < least {
        fail!("minimum memory must be {least}MB");
    }
    if !vm.slots("virtiofs").is_empty() {
        fail!("Memory hotplug does not work in combination with virtio-fs.");
    }
    match dimms::steps(vm).find(|(total, _)| *total >= memory) {
        Some((total, module)) if total != memory => {
            fail!("memory size ({memory}) must be aligned to {module} for hotplugging")
        }
        _ => Ok(()),
    }
}

pub(super) fn check_bridge(call: &Call, nic: &Map) -> Result<()> {
    match nic.get("bridge") {
        Some(bridge) if !call.server.layout.bridges.contains(bridge) => {
            fail!("bridge '{bridge}' does not exist")
        }
        _ => Ok(()),
    }
}

/// `print_netdevice_full`, which also serves to plug a card in.
pub(super) fn check_card(call: &Call, slot: &str, nic: &Map) -> Result<()> {
    let mtu = nic.get("mtu").and_then(|mtu| mtu.parse::<u64>().ok());
    if nic["model"] != "virtio" || !nic.contains_key("bridge") {
        if let Some(mtu) = mtu {
            call.warn(&format!("netdev {slot}: ignoring MTU '{mtu}', not using VirtIO"));
        }
        return Ok(());
    }
    // It reads the bridge's MTU. Before version 9 it does so only for a card that has one.
    if mtu.is_some() || call.server.version == Version::V9 {
        check_bridge(call, nic)?;
    }
    match mtu {
        Some(mtu @ 2..576) => {
            fail!("netdev {slot}: MTU '{mtu}' is smaller than the IP minimum MTU '576'")
        }
        Some(mtu) if mtu > BRIDGE_MTU => {
            fail!("netdev {slot}: MTU '{mtu}' is bigger than the bridge MTU '{BRIDGE_MTU}'")
        }
        _ => Ok(()),
    }
}
