//! Numbered keys, such as `scsi0`. Each list has a bus and how many slots it has.

pub const DISK_SLOTS: &[(&str, u32)] = &[("ide", 4), ("sata", 6), ("scsi", 31), ("virtio", 16)];
pub const CDROM_SLOTS: &[(&str, u32)] = &[("ide", 4), ("sata", 6), ("scsi", 31)];
pub const NIC_SLOTS: &[(&str, u32)] = &[("net", 32)];

pub fn slots(buses: &[(&str, u32)]) -> impl Iterator<Item = String> {
    buses.iter().flat_map(|&(bus, count)| (0..count).map(move |number| format!("{bus}{number}")))
}

/// Splits a key such as `scsi12` into its bus and its number.
pub fn split_slot(slot: &str) -> (&str, Option<u32>) {
    let bus = slot.trim_end_matches(|c: char| c.is_ascii_digit());
    let number = slot[bus.len()..].parse().ok();
    (bus, number.filter(|number| format!("{bus}{number}") == slot))
}
