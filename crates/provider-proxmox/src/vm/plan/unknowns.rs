//! The outputs that a change makes unknown.

use slipway_plugin::Plan;
use slipway_proxmox::Config;
use slipway_proxmox_vm::config::bears_id;
use slipway_proxmox_vm::static_address;

use crate::vm::devices::cloud_init::Initialization;
use crate::vm::devices::disk::Disk;
use crate::vm::devices::firmware::EfiDisk;
use crate::vm::model::Vm;
use crate::vm::values::given;

/// A volume that moves gets a new name, and the format of its new storage.
pub(super) fn forget_volumes(plan: &mut Plan<Vm>, prior: &Vm, all_are_renamed: bool) {
    let (mut unknown, mut emptied) = (Vec::new(), None);
    let configured = plan.config().nested(Vm::DISK);
    for (index, disk) in plan.planned().nested(Vm::DISK).iter().enumerate() {
        let before = prior
            .disk
            .iter()
            .find(|before| Some(&before.interface) == disk.get(Disk::INTERFACE).as_ref());
        let Some(before) = before else { continue };
        let moves = disk.value(Disk::DATASTORE_ID) != before.datastore_id;
        let is_converted = disk.value(Disk::FILE_FORMAT) != before.file_format;
        let is_swapped = disk.value(Disk::PATH_IN_DATASTORE) != before.path_in_datastore;
        let is_set = |key| configured.get(index).is_some_and(|disk| disk.is_set(key));
        // The server names a VM's own volumes, also those that `ignore_changes` has filled in.
        let is_own = given(&before.path_in_datastore)
            .is_some_and(|name| !is_swapped && bears_id(name, prior.vm_id.unwrap_or_default()));
        let is_renamed = moves || is_converted || all_are_renamed;
        if is_renamed && (is_own || !is_set(Disk::PATH_IN_DATASTORE)) {
            unknown.push(disk.path(Disk::PATH_IN_DATASTORE));
        }
        if (moves || is_swapped) && !is_set(Disk::FILE_FORMAT) {
            unknown.push(disk.path(Disk::FILE_FORMAT));
        }
        if is_swapped && configured.get(index).is_some_and(|disk| !disk.is_set(Disk::SIZE)) {
            unknown.push(disk.path(Disk::SIZE));
        }
    }
    for disk in plan.config().nested(Vm::EFI_DISK) {
        if plan.may_change(Vm::EFI_DISK) && !disk.is_set(EfiDisk::FILE_FORMAT) {
            unknown.push(disk.path(EfiDisk::FILE_FORMAT));
        }
    }
    for block in plan.config().nested(Vm::INITIALIZATION) {
        let was_inline = prior.initialization.as_ref().is_some_and(Initialization::is_inline);
        let changes = plan.may_change(Vm::INITIALIZATION);
        if changes && !block.is_set(Initialization::FILE_FORMAT) {
            let storage =
                |vm: &Vm| vm.initialization.as_ref().and_then(|block| block.datastore_id.clone());
            let stays =
                plan.planned_so_far().is_some_and(|wanted| storage(&wanted) == storage(prior));
            unknown.extend((!stays || was_inline).then(|| block.path(Initialization::FILE_FORMAT)));
        }
        let feeds_iso = [
            plan.may_change(Vm::NAME),
            plan.may_change(Vm::NETWORK_DEVICE),
            plan.may_change(Vm::SMBIOS),
        ];
        if Initialization::may_be_inline(&block)
            && (changes || all_are_renamed || feeds_iso.contains(&true))
        {
            unknown.push(block.path(Initialization::ISO_FILE_ID));
        } else if was_inline && !Initialization::may_be_inline(&block) {
            emptied = Some(block.path(Initialization::ISO_FILE_ID));
        }
    }
    unknown.into_iter().for_each(|path| plan.set_unknown(path));
    emptied.into_iter().for_each(|path| plan.set_nested(&path, &String::new()));
}

/// A mere restart keeps the addresses known: others build on them, and might be replaced otherwise.
pub(super) fn forget_addresses(plan: &mut Plan<Vm>, prior: &Vm, after: Option<&Config>) {
    let before = prior.as_config();
    let concerns_addresses =
        |key: &str| key.starts_with("net") || key.starts_with("ipconfig") || key == "agent";
    let may_change = match after {
        Some(after) => before.differences(after).iter().any(|key| concerns_addresses(key)),
        None => {
            plan.may_change(Vm::NETWORK_DEVICE)
                || plan.may_change(Vm::INITIALIZATION)
                || plan.may_change(Vm::AGENT)
        }
    };
    if !may_change && !plan.may_change(Vm::STARTED) && !plan.may_change(Vm::TEMPLATE) {
        return;
    }
    let planned = plan.planned_so_far().map(|wanted| wanted.as_config());
    match planned
        .filter(|config| config.has("net0"))
        .and_then(|config| static_address(&config, "net0"))
    {
        Some(address) => plan.set(Vm::IPV4_ADDRESS, &Some(address.to_string())),
        None => plan.set_unknown(Vm::IPV4_ADDRESS),
    }
    plan.set_unknown(Vm::IPV4_ADDRESSES);
    plan.set_unknown(Vm::IPV6_ADDRESSES);
    plan.set_unknown(Vm::NETWORK_INTERFACE_NAMES);
    if !plan.config().is_set(Vm::MAC_ADDRESSES) {
        plan.set_unknown(Vm::MAC_ADDRESSES);
    }
}
