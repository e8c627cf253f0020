//! What bpg's provider does with a VM, where `proxmox_vm` does something else.

pub mod password;
mod plan;
mod sent;
mod stored;

use slipway_plugin::Context;

pub(super) use self::plan::{leave_to_source, settle_leavings};
use super::model::Vm;

/// Whose habits a VM's resource has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Slipway,
    Bpg,
}

impl Dialect {
    pub fn of(cx: &Context) -> Self {
        if cx.is_type("proxmox_virtual_environment_vm") { Self::Bpg } else { Self::Slipway }
    }
}

impl Vm {
    /// bpg neither sends nor reads these arguments of a clone while they have their defaults. Each
    /// that is so in all of `models` gets the value that it has in `replacement`.
    fn replace_inherited(&mut self, models: &[&Self], replacement: &Self) {
        macro_rules! each {
            ($($field:ident: $key:ident),*) => {$(
                let default = Self::$key.default();
                if models.iter().all(|vm| vm.$field.is_none() || vm.$field == default) {
                    self.$field.clone_from(&replacement.$field);
                }
            )*};
        }
        each!(
            acpi: ACPI, bios: BIOS, description: DESCRIPTION, keyboard_layout: KEYBOARD_LAYOUT,
            kvm_arguments: KVM_ARGUMENTS, machine: MACHINE, name: NAME,
            scsi_hardware: SCSI_HARDWARE, tablet_device: TABLET_DEVICE, tags: TAGS
        );
    }
}
