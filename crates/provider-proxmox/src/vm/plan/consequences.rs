//! What an update does to a VM that the diff does not show: restarts, and disks that come and go.

use slipway_plugin::{Context, Diagnostic, Result};
use slipway_proxmox::Config;
use slipway_proxmox_vm::config::Drive;
use slipway_proxmox_vm::edit::{ConfigEdit, Disturbance};
use slipway_proxmox_vm::preflight::ChangeEffects;
use slipway_proxmox_vm::{DepartedDisk, can_show_it_is_back};

use crate::vm::model::Vm;

pub(super) fn announce(
    wanted: &Vm,
    prior: &Vm,
    effects: &ChangeEffects,
    cx: &Context,
) -> Result<()> {
    let ChangeEffects { config, edit, disturbance, departed_disks } = effects;
    announce_returns(&prior.label(), departed_disks, cx);
    announce_removals(wanted, prior, config, edit, cx);
    announce_restart(wanted, prior, disturbance, &edit.after, cx)
}

fn announce_removals(wanted: &Vm, prior: &Vm, before: &Config, edit: &ConfigEdit, cx: &Context) {
    let label = prior.label();
    for slot in &edit.steps.unplug {
        let Some(drive) = Drive::at(before, slot).filter(|drive| !drive.is_cdrom) else { continue };
        let (fate, detail) = if drive.is_foreign_to(prior.vm_id.unwrap_or_default()) {
            ("detached", format!("{} is not this VM's, and stays as it is.", drive.volume))
        } else if wanted.delete_removed_disks {
            ("destroyed", "`delete_removed_disks` is set, so its data will be lost.".into())
        } else {
            let detail = "Its data stays, as an unused disk, until the VM is destroyed. Set \
                          `delete_removed_disks` to destroy it now.";
            ("detached", detail.into())
        };
        cx.report(Diagnostic::warning(format!("{slot} of {label} will be {fate}"), detail));
    }
    if wanted.efi_disk.is_some() && edit.steps.unplug.contains("efidisk0") {
        let detail = "A new `pre_enrolled_keys` needs a new volume, which has none of the guest's \
                      UEFI boot entries and keys.";
        let warning = Diagnostic::warning(format!("{label} will get a new EFI disk"), detail);
        cx.report(warning.at(Vm::EFI_DISK));
    }
}

fn announce_returns(label: &str, disks: &[DepartedDisk], cx: &Context) {
    for DepartedDisk { slot, volume } in disks {
        cx.report(match volume {
            Some(volume) => Diagnostic::warning(
                format!("{slot} of {label} will be attached again"),
                format!("It was detached, and gets its volume {volume} back, with its data."),
            ),
            None => Diagnostic::warning(
                format!("{slot} of {label} will be a new, empty disk"),
                "Its volume was deleted, or given to another VM, outside this configuration.",
            ),
        });
    }
}

/// Fails if the VM must be stopped and may not be. `after` is its config with the edit.
fn announce_restart(
    wanted: &Vm,
    prior: &Vm,
    disturbance: &Disturbance,
    after: &Config,
    cx: &Context,
) -> Result<()> {
    let (label, may_restart) = (prior.label(), wanted.reboot_after_update);
    let stops_for = match () {
        () if prior.started != Some(true) => return Ok(()),
        () if wanted.is_template() && !prior.is_template() => Some("becoming a template"),
        () => disturbance.offline.as_deref().filter(|_| wanted.should_run()),
    };
    if let Some(cause) = stops_for.filter(|_| !may_restart) {
        let detail =
            format!("{label} must be stopped for {cause}, and `reboot_after_update` is off.");
        return Err(Diagnostic::error("The change needs a restart", detail));
    }
    if !wanted.should_run() || !disturbance.may_restart() {
        return Ok(());
    }
    let unplugged = disturbance.unplugged_keys.join(", ");
    let (verb, detail) = match (disturbance.cause(), may_restart) {
        (Some(cause), true) => ("will restart", format!("The cause: {cause}.")),
        (Some(cause), false) => {
            ("will need a restart", format!("Until its next start, {cause} has no effect."))
        }
        (None, true) => (
            "may restart",
            format!("It does so only if the guest does not give up {unplugged} when asked."),
        ),
        (None, false) => return Ok(()),
    };
    let mut warning = Diagnostic::warning(format!("{label} {verb}"), detail);
    if wanted.reboot_group.is_some() && !can_show_it_is_back(&wanted.restart_policy(), after) {
        warning = warning.advise(
            "Unless it inherited a guest agent, nothing shows when it is back, so the next VM of its \
             group goes down as soon as this one is powered on. Enable `agent`, or set \
             `reboot_ready_port` and a static address.",
        );
    }
    cx.report(warning);
    Ok(())
}
