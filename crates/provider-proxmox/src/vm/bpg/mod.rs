//! What bpg's provider does with a VM, where `proxmox_vm` does something else.

pub mod password;
mod plan;
mod sent;
mod stored;

use slipway_plugin::{Context, Diagnostic};
use slipway_proxmox_vm::ObservedVm;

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

/// Calls `$each!(field, KEY)` for the arguments that bpg neither sends nor reads for a clone while
/// they have their defaults. Its state then has the default, whatever the VM has.
macro_rules! for_inherited {
    ($each:ident) => {
        $each!(acpi, ACPI);
        $each!(bios, BIOS);
        $each!(description, DESCRIPTION);
        $each!(keyboard_layout, KEYBOARD_LAYOUT);
        $each!(kvm_arguments, KVM_ARGUMENTS);
        $each!(machine, MACHINE);
        $each!(name, NAME);
        $each!(scsi_hardware, SCSI_HARDWARE);
        $each!(tablet_device, TABLET_DEVICE);
        $each!(tags, TAGS);
    };
}

impl Vm {
    /// Each of those that has its default in all of `models` gets its value in `replacement`.
    pub(super) fn replace_inherited(&mut self, models: &[&Self], replacement: &Self) {
        macro_rules! replace {
            ($field:ident, $key:ident) => {
                let default = Self::$key.default();
                if models.iter().all(|vm| vm.$field.is_none() || vm.$field == default) {
                    self.$field.clone_from(&replacement.$field);
                }
            };
        }
        for_inherited!(replace);
    }

    pub(super) fn is_bpg_clone(&self, cx: &Context) -> bool {
        Dialect::of(cx) == Dialect::Bpg && self.clone.is_some()
    }

    /// Names each default that the user wrote in vain.
    pub(super) fn warn_of_inherited(clone: &ObservedVm, cx: &Context) {
        let real = Self { vm_id: Some(clone.id), ..Self::describing(&clone.config) };
        macro_rules! check {
            ($field:ident, $key:ident) => {
                let written = cx.written(Self::$key).flatten();
                if written.is_some() && written == Self::$key.default() && written != real.$field {
                    let summary =
                        format!("{} keeps its source's `{}`", real.label(), Self::$key.name());
                    let detail = "As in bpg's provider, `proxmox_virtual_environment_vm` does \
                         not apply this argument to a clone when it is set to its \
                         default value. To apply the value, use `proxmox_vm`.";
                    cx.report(Diagnostic::warning(summary, detail).at(Self::$key));
                }
            };
        }
        for_inherited!(check);
    }
}
