//! Disks that are wanted, and that someone took out of their slot. Such a slot gets its own volume
//! back, and not a blank one.

use slipway_proxmox::{Config, Snapshot};

use super::last_seen::{LastSeenDisks, key_of, volume_of};
use crate::config::{Drive, boot_order, drop_absent_boot_devices, set_boot_order};
use crate::edit::ConfigEdit;

pub struct DepartedDisk {
    pub slot: String,
    /// `None` if it was deleted.
    pub volume: Option<String>,
}

/// What it takes to put such disks back.
pub(crate) struct DiskReturn {
    pub disks: Vec<DepartedDisk>,
    /// It attaches those whose volume still exists.
    pub edit: ConfigEdit,
    former_order: Vec<String>,
}

impl DiskReturn {
    /// `wanted` is the edit that the VM would get otherwise.
    pub fn of(
        id: u32,
        last: &LastSeenDisks,
        seen: &Snapshot,
        wanted: &ConfigEdit,
    ) -> Result<Self, String> {
        let is_imported = |slot: &str| wanted.steps.ssh_imports.iter().any(|it| it.slot == slot);
        let is_wanted_new = |slot: &&str| {
            let is_blank = |drive: Drive| drive.is_unallocated() && !drive.is_cdrom;
            !seen.config.has(slot)
                && (is_imported(slot) || Drive::at(&wanted.after, slot).is_some_and(is_blank))
        };
        let (mut disks, mut after) = (Vec::new(), seen.config.clone());
        let mut former_order = last.boot_order.clone();
        for slot in wanted.steps.placed.iter().map(String::as_str).filter(is_wanted_new) {
            // Its removal is pending.
            let is_live = Drive::disks_of(&seen.live, id).any(|(own, _)| own == slot);
            let entry = if is_live { seen.live.get(slot) } else { last.departed_from(slot) };
            let Some(entry) = entry else { continue };
            let volume = volume_of(entry);
            let exists = match key_of(&seen.config, &volume) {
                None => is_live,
                Some(key) if key.starts_with("unused") => true,
                // The configuration has followed it there, and asks for another disk here.
                Some(other) if wanted.steps.placed.contains(other) => continue,
                Some(other) => {
                    return Err(format!(
                        "the volume of {slot} is now attached as {other}, so {slot} would get \
                         a new, empty disk. Use {other} in the configuration, or detach \
                         {other} in Proxmox"
                    ));
                }
            };
            if exists {
                after.set(slot, entry);
            }
            if is_live && !former_order.iter().any(|own| own == slot) {
                former_order = boot_order(&seen.live);
            }
            disks.push(DepartedDisk { slot: slot.into(), volume: exists.then_some(volume) });
        }
        Ok(Self { disks, edit: ConfigEdit::between(seen.config.clone(), after), former_order })
    }

    /// The edit that gives the disks their places in the boot order again.
    pub fn boot_order_edit(&self, config: &Config) -> ConfigEdit {
        let mut order = boot_order(config);
        for (place, slot) in self.former_order.iter().enumerate() {
            if self.disks.iter().any(|disk| disk.slot == *slot) && !order.contains(slot) {
                order.insert(place.min(order.len()), slot.clone());
            }
        }
        let mut after = config.clone();
        if order != boot_order(config) {
            set_boot_order(&mut after, &order);
            drop_absent_boot_devices(&mut after);
        }
        ConfigEdit::between(config.clone(), after)
    }
}
