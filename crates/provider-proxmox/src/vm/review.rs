//! What a plan refuses, and what it warns of.

use std::time::Duration;

use slipway_plugin::{Context, Diagnostic, Result};
use slipway_proxmox::Config;

use super::devices::disk::Disk;
use super::devices::volume::{Drive, gibibytes_like};
use super::machine::{Machine, Owner, owner};
use super::storages::{Need, first_unmet, need_of_seed, needs_of};
use super::text::given;
use super::translate::Edit;
use super::{Vm, effects, guest, preflight, strays};
use crate::Proxmox;

/// How long a plan waits for the server's view of an update. The apply asks again in any case.
const LOOK_LIMIT: Duration = Duration::from_secs(20);

fn cannot_plan(vm: &Vm, why: &str) -> Diagnostic {
    Diagnostic::error(format!("Cannot plan {}", vm.label()), format!("{why}."))
}

/// In the plan, so that nothing that depends on the VM is destroyed first.
pub fn refuse_if_protected(vm: &Vm, verb: &str) -> Result<()> {
    match vm.protection {
        Some(true) => Err(Diagnostic::error(
            format!("Cannot {verb} {}", vm.label()),
            "it is protected. Apply `protection = false` first, in an apply of its own.",
        )),
        _ => Ok(()),
    }
}

/// The old VM goes first, so the new one must be able to come.
pub async fn review_replacement(
    wanted: Option<&Vm>,
    prior: &Vm,
    proxmox: Option<&Proxmox>,
) -> Result<()> {
    refuse_if_protected(prior, "replace")?;
    let Some((wanted, proxmox)) = wanted.zip(proxmox) else { return Ok(()) };
    proxmox.require_reachable().await?;
    let needs = match &wanted.clone {
        // Its other blocks still hold what the old VM inherited.
        Some(source) => Vec::from_iter(
            (!source.datastore_id.is_empty())
                .then(|| Need::disk("the clone", &source.datastore_id)),
        ),
        None => {
            // The names and formats of the old VM's volumes do not carry over.
            let mut fresh = wanted.clone();
            for disk in &mut fresh.disk {
                disk.path_in_datastore = None;
            }
            let Ok(edit) = Edit::blank(&fresh) else { return Ok(()) };
            let disks = needs_of(&edit).into_iter().map(Need::in_any_format);
            disks.chain(need_of_seed(wanted, &edit)).collect()
        }
    };
    match first_unmet(&proxmox.client, &wanted.node_name, &needs).await {
        Ok(Some(why)) => Err(cannot_plan(prior, &why)),
        _ => Ok(()),
    }
}

/// Refuses what is bound to fail, and warns of what the diff does not show.
pub async fn review(
    wanted: &Vm,
    prior: Option<&Vm>,
    is_complete: bool,
    proxmox: Option<&Proxmox>,
    cx: &Context,
) -> Result<()> {
    let cannot =
        |detail: String| Diagnostic::error(format!("Cannot plan {}", wanted.label()), detail);
    let before = prior.map(Vm::as_config).unwrap_or_default();
    let edit = match prior {
        None if wanted.clone.is_none() => Edit::blank(wanted),
        _ => Edit::new(wanted, prior, &before),
    };
    let edit = edit.map_err(|why| cannot(format!("{why}.")))?;
    let pci = wanted.hostpci.iter().map(|it| ("hostpci", "id", [&it.mapping, &it.id]));
    let usb = wanted.usb.iter().map(|it| ("usb", "host", [&it.mapping, &it.host]));
    let mut sourceless =
        pci.chain(usb).filter(|(.., ways)| ways.iter().all(|it| given(it).is_none()));
    if let Some((block, address, _)) = sourceless.next()
        && is_complete
        && (prior.is_some() || wanted.clone.is_none())
    {
        return Err(cannot(format!("A new `{block}` needs `mapping` or `{address}`.")));
    }
    match prior {
        Some(prior) => review_update(wanted, prior, &before, &edit, cx)?,
        None if is_complete && wanted.clone.is_none() => review_boot_order(wanted, &edit, cx)?,
        None => {}
    }

    let Some(proxmox) = proxmox else { return Ok(()) };
    proxmox.require_reachable().await?;
    if let Some(argument) = effects::first_needing_root(&before, &edit)
        .filter(|_| !proxmox.client.credentials().is_root())
    {
        return Err(cannot(format!("Proxmox lets only root@pam set or remove {argument}."))
            .advise("It must log in with its password: an API token never counts as root, not even root's own."));
    }
    if let Some(import) = edit.steps.ssh_imports.first().filter(|_| proxmox.ssh.is_none()) {
        let detail =
            format!("The API cannot import {}, which has the content type `iso`.", import.image);
        return Err(cannot(detail).at(Vm::DISK).advise(
            "With a token alone, store the image with `content_type = \"import\"` and use `import_from`. \
             Or give the provider an `ssh` block.",
        ));
    }
    match prior {
        None => {
            review_source(wanted, &edit, is_complete, proxmox).await.map_err(cannot)?;
            strays::warn(wanted, proxmox, cx).await;
        }
        Some(prior) if preflight::needs_a_look(wanted, prior, &edit) => {
            let look = obstacle_on_server(wanted, prior, proxmox, cx);
            if let Ok(Ok(Some(why))) = cx.deadline(LOOK_LIMIT).race("the VM", look).await {
                return Err(cannot_plan(wanted, &why));
            }
        }
        Some(_) => {}
    }
    Ok(())
}

/// The state has only what the configuration mentions, and knows nothing of storages.
async fn obstacle_on_server(
    wanted: &Vm,
    prior: &Vm,
    proxmox: &Proxmox,
    cx: &Context,
) -> slipway_api::Result<Option<String>> {
    let found = Machine::find(proxmox, cx, prior.vm_id.unwrap_or_default()).await?;
    let Some((mut machine, mut seen)) = found.filter(|(_, seen)| owner(prior, seen) == Owner::Us)
    else {
        return Ok(None);
    };
    machine.correct_stale_entries(&mut seen).await?;
    machine.running = prior.started;
    match Edit::new(wanted, Some(prior), &seen.config) {
        Ok(edit) => machine.obstacle(wanted, prior, &seen, &edit).await,
        // What is in the way may be gone by the time of the apply.
        Err(_) => Ok(None),
    }
}

fn review_boot_order(wanted: &Vm, edit: &Edit, cx: &Context) -> Result<()> {
    let order = edit.after.property("boot", "order").unwrap_or_default();
    if let Some(slot) = order.split(';').find(|slot| !slot.is_empty() && !edit.after.has(slot)) {
        return Err(Diagnostic::invalid(format!("The VM has no device {slot}.")).at(Vm::BOOT_ORDER));
    }
    let cdrom = wanted.cdrom.as_ref().filter(|cdrom| cdrom.holds_talos());
    if !wanted.disk.is_empty()
        && cdrom.is_some_and(|cdrom| order.split(';').next() == given(&cdrom.interface))
    {
        let detail = "Talos's ISO halts when it finds Talos installed, so after its next start this VM \
                      would not come up. Put the disk first in `boot_order`: an empty disk is skipped.";
        cx.report(Diagnostic::warning("The VM boots from its CD-ROM first", detail).at(Vm::CDROM));
    }
    Ok(())
}

fn review_update(
    wanted: &Vm,
    prior: &Vm,
    before: &Config,
    edit: &Edit,
    cx: &Context,
) -> Result<()> {
    let label = prior.label();
    if prior.is_template() && !wanted.is_template() {
        return Err(Diagnostic::invalid("A template cannot become a VM again. Clone it instead.")
            .at(Vm::TEMPLATE));
    }
    if let Some(why) = preflight::forbidden_removal(prior, before, edit) {
        return Err(cannot_plan(prior, &why).at(Vm::PROTECTION));
    }
    // Any other device may be one that a clone inherited, which only the server knows.
    let is_removed = |slot: &&str| edit.steps.unplug.contains(*slot);
    if let Some(slot) = preflight::absent_boot_device(wanted, edit).filter(is_removed) {
        return Err(cannot_plan(prior, &preflight::explain_boot_device(slot)).at(Vm::BOOT_ORDER));
    }
    for (index, disk) in wanted.disk.iter().enumerate() {
        let Some(old) = prior.disk.iter().find(|old| old.interface == disk.interface) else {
            continue;
        };
        let (slot, path) = (&disk.interface, slipway_plugin::Path::from(Vm::DISK).index(index));
        if let (Some(new), Some(old)) = (disk.size, old.size)
            && new < old
        {
            let detail =
                format!("{slot} has {old} GiB, and Proxmox cannot shrink a disk to {new}.");
            return Err(Diagnostic::error("A disk cannot shrink", detail).at(Disk::SIZE).at(path));
        }
        if given(&old.import_from).is_some()
            && given(&disk.import_from).is_some()
            && disk.import_from != old.import_from
        {
            let detail = format!(
                "{slot} of {label} keeps its data. Replace the VM to start from the new image."
            );
            cx.report(
                Diagnostic::warning("`import_from` applies only to a new disk", detail).at(path),
            );
        }
    }
    for slot in edit
        .steps
        .unplug
        .iter()
        .filter(|slot| Drive::at(before, slot).is_some_and(|drive| !drive.is_cdrom))
    {
        cx.report(match wanted.delete_removed_disks {
            true => Diagnostic::warning(format!("{slot} of {label} will be destroyed"), "`delete_removed_disks` is set, so its data will be lost."),
            false => Diagnostic::warning(format!("{slot} of {label} will be detached"), "Its data stays, as an unused disk, until the VM is destroyed. Set `delete_removed_disks` to destroy it now."),
        });
    }

    if prior.started != Some(true) || !wanted.should_run() {
        return Ok(());
    }
    let keys = effects::keys_needing_restart(before, edit);
    let Some(cause) = edit
        .steps
        .offline
        .clone()
        .or((!keys.is_empty()).then(|| format!("changing {}", keys.join(", "))))
    else {
        return Ok(());
    };
    let mut warning = match (wanted.reboot_after_update, &edit.steps.offline) {
        (true, _) => {
            Diagnostic::warning(format!("{label} will restart"), format!("The cause: {cause}."))
        }
        (false, None) => Diagnostic::warning(
            format!("{label} will need a restart"),
            format!("Until its next start, {cause} has no effect."),
        ),
        (false, Some(_)) => {
            let detail =
                format!("{label} must be stopped for {cause}, and `reboot_after_update` is off.");
            return Err(Diagnostic::error("The change needs a restart", detail));
        }
    };
    if wanted.reboot_group.is_some() && !guest::can_answer(wanted, &edit.after) {
        warning = warning.advise(
            "Unless it inherited a guest agent, nothing shows when it is back, so the next VM of its \
             group goes down as soon as this one is powered on. Enable `agent`, or set \
             `reboot_ready_port` and a static address.",
        );
    }
    cx.report(warning);
    Ok(())
}

/// The listing has the size of the source's boot disk, so its config is read only on suspicion.
async fn review_source(
    wanted: &Vm,
    edit: &Edit,
    is_complete: bool,
    proxmox: &Proxmox,
) -> Result<(), String> {
    let Some(source) = &wanted.clone else { return Ok(()) };
    let listing = proxmox.listing.get(&proxmox.client, false).await.unwrap_or_default();
    // A source that is not there yet may be made by this same apply.
    let Some(found) = source.pick(&listing.guests, &wanted.node_name)? else { return Ok(()) };
    let sizes = || wanted.disk.iter().filter_map(|disk| Some((&disk.interface, disk.size?)));
    let boots_inherited = is_complete && preflight::absent_boot_device(wanted, edit).is_some();
    if !boots_inherited
        && sizes().all(|(_, size)| size >= gibibytes_like(found.maxdisk, Some(size)))
    {
        return Ok(());
    }
    let Ok(seen) = proxmox.client.qemu(&found.node, found.vmid).snapshot().await else {
        return Ok(());
    };
    let config = seen.live;
    if boots_inherited
        && let Ok(edit) = Edit::new(wanted, None, &config)
        && let Some(slot) = preflight::absent_boot_device(wanted, &edit)
    {
        return Err(format!("{}.", preflight::explain_boot_device(slot)));
    }
    for (slot, size) in sizes() {
        let bytes = Drive::at(&config, slot).and_then(|drive| drive.bytes);
        let inherited = gibibytes_like(bytes.unwrap_or_default(), Some(size));
        if size < inherited {
            return Err(format!(
                "{slot} of the source has {inherited} GiB, and a disk cannot shrink to {size}."
            ));
        }
    }
    Ok(())
}
