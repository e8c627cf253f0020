//! Which slot has which of a VM's disks. Pure.

use slipway_proxmox::Config;
use slipway_proxmox_vm::config::{DISK_SLOTS, Drive, boot_order, slots, split_slot};

/// That of a VM which starts blank.
pub(crate) const SYSTEM_DISK: &str = "virtio0";

fn disk_slots(config: &Config) -> impl Iterator<Item = String> {
    let is_disk = |slot: &&str| {
        DISK_SLOTS.iter().any(|(bus, _)| *bus == split_slot(slot).0)
            && Drive::at(config, slot).is_some_and(|it| !it.is_cdrom)
    };
    config.keys().filter(is_disk).map(String::from)
}

/// The first disk that it boots from.
pub(crate) fn system_slot(config: &Config) -> Option<String> {
    let order = boot_order(config);
    let rank = |slot: &String| {
        let place = order.iter().position(|it| it == slot).unwrap_or(usize::MAX);
        (place, split_slot(slot).1, std::cmp::Reverse(slot.clone()))
    };
    disk_slots(config).min_by_key(rank)
}

/// The name and the slot of each. A name is the disk's serial number, which is how the guest tells
/// it too. One that was made without goes by its slot.
pub(crate) fn extra_disks(config: &Config) -> impl Iterator<Item = (String, String)> {
    let system = system_slot(config);
    let others = disk_slots(config).filter(move |it| Some(it) != system.as_ref());
    let detached = config.keys().filter(|it| it.starts_with("unused")).map(String::from);
    others
        .chain(detached)
        .map(|slot| (config.property(&slot, "serial").unwrap_or(slot.clone()), slot))
}

pub(crate) fn slot_of(config: &Config, name: &str) -> Option<String> {
    extra_disks(config).find_map(|(own, slot)| (own == name).then_some(slot))
}

/// The first of each bus is left to a system disk.
pub(crate) fn free_slot(config: &Config, bus: &str) -> Option<String> {
    slots(DISK_SLOTS).filter(|it| split_slot(it).0 == bus).skip(1).find(|it| !config.has(it))
}
