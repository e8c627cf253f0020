//! What an update does to a VM that the diff does not show: restarts, and disks that come and go.

use slipway_plugin::{Context, Diagnostic, Result};
use slipway_proxmox::Config;
use slipway_proxmox_vm::config::Drive;
use slipway_proxmox_vm::edit::{ConfigEdit, Disturbance};
use slipway_proxmox_vm::preflight::ChangeEffects;
use slipway_proxmox_vm::{DepartedDisk, can_show_it_is_back, owes_restart};

use crate::vm::engine::Caller;
use crate::vm::model::Vm;

const UNFINISHED: &str = "An earlier apply changed the VM's config, but ended before the restart.";

/// Whether an earlier apply has left the VM waiting for a restart.
pub(super) fn is_restart_owed(prior: &Vm, cx: &Context) -> bool {
    prior.started == Some(true)
        && owes_restart(prior.pending_changes.iter().flatten(), &Caller::new(cx))
}

/// In place of [`announce`], for an update of which some values are not known until the apply.
pub(super) fn announce_unknown(prior: &Vm, may_resize: bool, cx: &Context) {
    let label = prior.label();
    if is_restart_owed(prior, cx) {
        cx.report(Diagnostic::warning(format!("Applying this plan restarts {label}"), UNFINISHED));
    } else if may_resize && prior.started == Some(true) {
        let detail = "The VM's CPU or memory settings may change, and some of its settings are \
             not known until the apply.";
        cx.report(Diagnostic::warning(format!("Applying this plan may restart {label}"), detail));
    }
}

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
            (
                "detaches",
                format!(
                    "The volume {} does not belong to this VM, so it is not deleted.",
                    drive.volume
                ),
            )
        } else if wanted.delete_removed_disks {
            ("destroys", "`delete_removed_disks` is set, so the disk's data is lost.".into())
        } else {
            let detail = "The data is kept as an unused disk until the VM is destroyed. To \
                 delete removed disks instead, set `delete_removed_disks` (not \
                 available on `proxmox_vm_qemu`).";
            ("detaches", detail.into())
        };
        cx.report(Diagnostic::warning(
            format!("Applying this plan {fate} {slot} of {label}"),
            detail,
        ));
    }
    if wanted.efi_disk.is_some() && edit.steps.unplug.contains("efidisk0") {
        let detail = "Changing `pre_enrolled_keys` needs a new volume, which has none of the \
             guest's UEFI boot entries or keys.";
        let warning =
            Diagnostic::warning(format!("Applying this plan gives {label} a new EFI disk"), detail);
        cx.report(warning.at(Vm::EFI_DISK));
    }
}

fn announce_returns(label: &str, disks: &[DepartedDisk], cx: &Context) {
    for DepartedDisk { slot, volume } in disks {
        cx.report(match volume {
            Some(volume) => Diagnostic::warning(
                format!("Applying this plan reattaches {slot} of {label}"),
                format!(
                    "The disk was detached outside this configuration. It gets its volume \
                     {volume} back, with its data."
                ),
            ),
            None => Diagnostic::warning(
                format!("Applying this plan creates a new, empty disk as {slot} of {label}"),
                "The disk's volume was deleted, or reassigned to another VM, outside this \
                 configuration.",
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
        () if wanted.is_template() && !prior.is_template() => Some("conversion to a template"),
        () => disturbance.offline.as_deref().filter(|_| wanted.should_run()),
    };
    if let Some(cause) = stops_for.filter(|_| !may_restart) {
        let detail = format!(
            "{label} must be stopped for {cause}, but `reboot_after_update` \
                 (`automatic_reboot` on `proxmox_vm_qemu`) is false. Set it to true, or \
                 stop the VM first."
        );
        return Err(Diagnostic::error("The change needs a restart", detail));
    }
    let is_owed = is_restart_owed(prior, cx);
    if !wanted.should_run() || !(is_owed || disturbance.may_restart()) {
        return Ok(());
    }
    let unsure = disturbance.unsure_keys.join(", ");
    let (summary, detail) = match (disturbance.cause(), may_restart) {
        (Some(cause), true) => (
            format!("Applying this plan restarts {label}"),
            format!("The restart is needed for {cause}."),
        ),
        (Some(cause), false) => (
            format!("Applying this plan leaves {label} waiting for a restart"),
            format!(
                "Automatic restarts are turned off for this VM, so {cause} \
                 has no effect until you stop and start it through Proxmox."
            ),
        ),
        (None, true) if is_owed => (format!("Applying this plan restarts {label}"), String::new()),
        (None, false) if is_owed => (
            format!("Applying this plan leaves {label} waiting for a restart"),
            "Automatic restarts are turned off for this VM, so stop and start it through Proxmox."
                .into(),
        ),
        (None, true) => (
            format!("Applying this plan may restart {label}"),
            format!(
                "The VM restarts only if {unsure} cannot be changed while it runs, for example \
                 because the guest does not release a device."
            ),
        ),
        (None, false) => return Ok(()),
    };
    let detail = if is_owed { format!("{UNFINISHED} {detail}") } else { detail };
    let mut warning = Diagnostic::warning(summary, detail.trim_end());
    if wanted.reboot_group.is_some() && !can_show_it_is_back(&wanted.restart_policy(), after) {
        warning = warning.advise(
            "Unless the VM inherited a guest agent from its source, the provider cannot tell \
             when it is up again, so the next VM of its reboot group shuts down as soon as \
             this one is powered on. Enable `agent`, or set `reboot_ready_port` and a static \
             address.",
        );
    }
    cx.report(warning);
    Ok(())
}
