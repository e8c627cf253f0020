//! What shows without a request. Pure.

use slipway_proxmox::{Config, Snapshot};

use crate::config::{Drive, gibibytes_like, is_protected, why_unstartable, why_unwritable};
use crate::disks::explain_shrinking;
use crate::edit::{ConfigEdit, has_generated_drive, unplugged_boot_disk};
use crate::model::{VmRecord, VmSpec};

/// Protection gives way only if the plan shows it being turned off.
pub fn forbidden_removal(record: &VmRecord, current: &Config, edit: &ConfigEdit) -> Option<String> {
    let is_lifted = record.is_protected && !is_protected(&edit.after);
    let slot = edit.removed_drive(current).filter(|_| is_protected(current) && !is_lifted)?;
    Some(format!(
        "the VM is protected, and the change removes or replaces the drive {slot}. Revert that \
         change, or turn protection off (`protection = false`)"
    ))
}

/// A device in the wanted boot order that the VM will not have. An order that is not written does no harm.
pub fn absent_boot_device(edit: &ConfigEdit) -> Option<&str> {
    let order = |config: &Config| config.property("boot", "order");
    let is_written = order(&edit.before) != order(&edit.after);
    let mut slots = edit.boot_order.iter().flatten().map(|slot| &**slot);
    slots.find(|slot: &&str| {
        let is_imported = edit.steps.ssh_imports.iter().any(|import| import.slot == *slot);
        !edit.after.has(slot) && !is_imported && (is_written || edit.steps.unplug.contains(*slot))
    })
}

pub fn explain_boot_device(slot: &str) -> String {
    format!(
        "the boot order names {slot}, but the VM would have no such device. Remove {slot} from \
         the boot order"
    )
}

/// Whether the server has anything to say about the edit that the record does not.
pub fn needs_a_look(spec: &VmSpec, record: &VmRecord, edit: &ConfigEdit) -> bool {
    spec.node != record.node
        || (spec.should_run() && record.running == Some(false))
        || !edit.changed_keys().is_empty()
        || !edit.reshaped_slots().is_empty()
        || !edit.steps.ssh_imports.is_empty()
}

/// A value that the server would refuse, or that the VM could not start with, unless one of the
/// `tolerated` configs has the same fault.
pub fn conflict(spec: &VmSpec, edit: &ConfigEdit, tolerated: &[&Config]) -> Option<String> {
    let first_new = |faults: fn(&Config) -> Vec<String>, known: &[&Config]| {
        let known: Vec<_> = known.iter().flat_map(|config| faults(config)).collect();
        faults(&edit.after).into_iter().find(|fault| !known.contains(fault))
    };
    first_new(why_unwritable, &[&edit.before]).or_else(|| {
        let fault = first_new(why_unstartable, tolerated).filter(|_| spec.should_run())?;
        Some(format!("the VM would fail to start with this configuration: {fault}"))
    })
}

/// Found after the plan, if the disk was grown by hand.
pub(super) fn shrinking_disk(edit: &ConfigEdit) -> Option<String> {
    edit.steps.sizes.iter().find_map(|step| {
        let (slot, size) = (&step.slot, step.gibibytes);
        let current = gibibytes_like(step.now?, Some(size));
        (current > size).then(|| explain_shrinking(slot, current, size))
    })
}

/// The server acts on what is in force, and an earlier change to that is still pending.
pub(super) fn awaited_restart(seen: &Snapshot, edit: &ConfigEdit) -> Option<String> {
    let way_out = "Stop and start the VM through Proxmox first";
    if let Some(slot) = unplugged_boot_disk(&seen.live, edit) {
        return Some(format!("{slot} is a boot disk until the next start. {way_out}"));
    }
    if has_generated_drive(&seen.live)
        && !has_generated_drive(&edit.before)
        && has_generated_drive(&edit.after)
    {
        return Some(format!(
            "the VM's old cloud-init drive is removed only at its next start. {way_out}"
        ));
    }
    let volume = |config, slot| Drive::at(config, slot).map(|drive| drive.volume);
    let mut slots = edit.reshaped_slots().into_iter();
    let slot = slots.find(|slot| volume(&seen.live, *slot) != volume(&seen.config, *slot))?;
    Some(format!(
        "{slot} is attached only at the next start, and cannot move or grow until then. {way_out}"
    ))
}
