//! What replaces the VM, and what becomes unknown, by Telmate's rules.

use slipway_plugin::{Context, Diagnostic, Parsed, Plan, Result};
use slipway_proxmox_vm::config::bears_id;
use slipway_proxmox_vm::owes_start;

use super::blocks::QemuDisk;
use super::model::VmQemu;
use super::operations::SPELLED_AS_SENT;
use super::values::{Backup, Pairs, Spelled};
use crate::provider::Proxmox;
use crate::vm::values::{Word, given};
use crate::vm::{self, Caller, Dialect, Proposal};

pub async fn refine(
    plan: &mut Plan<VmQemu>,
    proxmox: Option<&Proxmox>,
    cx: &Context,
) -> Result<()> {
    let prior = plan.prior().cloned();
    plan_id(plan, prior.as_ref(), cx);
    if let Some(proxmox) = proxmox {
        refuse_ha_group(plan, proxmox).await?;
    }
    plan_unset_backups(plan, prior.as_ref());
    let knows_spelling = cx.is_upstream_state() || cx.recall(SPELLED_AS_SENT) == Some(true);
    if let Some(prior) = prior.as_ref().filter(|_| knows_spelling || plan.is_update()) {
        plan_new_spellings(plan, prior);
    }
    if prior.is_some() && owes_start(&Caller::new(cx)) {
        plan.set(VmQemu::RUNNING, &Some(true));
    }
    if let Some(prior) = prior.as_ref().map(|prior| prior.with_protection(cx)) {
        if plan.is_replacement() {
            let wanted = plan.config().known().and(plan.planned_so_far());
            let successor = wanted.map(|it| it.reword(it.to_vm(None, None).successor_spec(), None));
            return vm::review_replacement(successor, &prior, proxmox).await;
        }
        if vm::announce_repair(&prior.label(), cx) {
            plan.set_unknown(VmQemu::REBOOT_REQUIRED);
        }
    }
    if prior.is_some() && !plan.is_update() {
        return Ok(());
    }
    fill_in_what_is_missing(plan, prior.as_ref());
    if let Some(prior) = &prior {
        forget_volumes(plan, prior);
        forget_boot_order(plan, prior);
        forget_address(plan, prior);
    }
    let is_complete = plan.config().known().is_some();
    let Some(wanted) = plan.planned_so_far().filter(|_| is_complete) else { return Ok(()) };
    let mut after = wanted.to_vm(prior.as_ref(), None);
    // An order that is spelled out must still hold, though it is not written again.
    if prior.is_some()
        && plan.config().value(VmQemu::BOOT).is_some_and(|boot| boot.starts_with("order="))
    {
        after.boot_order = wanted.boot_order(prior.as_ref());
    }
    let before = prior.as_ref().map(|prior| prior.to_vm(None, None));
    let proposal = Proposal::of(&after, before.as_ref(), Dialect::Slipway);
    let proposal = wanted.reword_proposal(proposal, prior.as_ref());
    vm::review(&after, before.as_ref(), proposal, true, proxmox, cx).await
}

/// The server would refuse it only once the VM has been made.
async fn refuse_ha_group(plan: &Plan<VmQemu>, proxmox: &Proxmox) -> Result<()> {
    let is_written = plan.prior().is_none()
        || plan.may_change(VmQemu::HAGROUP)
        || plan.may_change(VmQemu::HASTATE);
    if is_written
        && given(&plan.config().value(VmQemu::HAGROUP)).is_some()
        && matches!(proxmox.cluster.client.takes_ha_groups().await, Ok(false))
    {
        let detail = "Proxmox VE 9 has rules in place of HA groups. Remove `hagroup`, and put the \
                      VM in a rule with `ha-manager rules add node-affinity`.";
        return Err(Diagnostic::invalid(detail).at(VmQemu::HAGROUP));
    }
    Ok(())
}

fn plan_id(plan: &mut Plan<VmQemu>, prior: Option<&VmQemu>, cx: &Context) {
    match (plan.config().get(VmQemu::VMID), prior) {
        (Some(Some(0)), None) => {
            let detail = "The VM gets a free ID, but whatever reads its `vmid` gets 0, as with \
                          Telmate's provider. Leave `vmid` out, or set it to null, for the real ID.";
            cx.report(Diagnostic::warning("`vmid` will stay 0", detail).at(VmQemu::VMID));
        }
        (_, None) | (Some(None | Some(0)), _) => {}
        (id, Some(prior)) if id == Some(prior.real_id()) => {}
        _ => plan.replace(VmQemu::VMID),
    }
}

/// The default is `0` up to Telmate 2.9.12, and `true` since. Both include the disk, and every
/// release can load the first. But once one disk is excluded, 2.9.14 no longer refreshes any.
fn plan_unset_backups(plan: &mut Plan<VmQemu>, prior: Option<&VmQemu>) {
    let disks = plan.config().nested(VmQemu::DISK);
    let written: Option<Vec<_>> = disks.iter().map(|disk| disk.get(QemuDisk::BACKUP)).collect();
    let unset = disks.iter().enumerate().filter(|(_, disk)| !disk.is_set(QemuDisk::BACKUP));
    let unset: Vec<_> = unset.map(|(at, disk)| (at, disk.path(QemuDisk::BACKUP))).collect();
    for (position, path) in unset {
        let Some(written) = &written else {
            plan.set_unknown(path);
            continue;
        };
        let before = prior.and_then(|prior| prior.disk.get(position)?.backup);
        let is_boolean = written.iter().flatten().any(|backup| **backup == Backup::False)
            || before.is_some_and(|backup| backup.is_boolean());
        plan.set_nested(&path, &Parsed(if is_boolean { Backup::True } else { Backup::Zero }));
    }
}

/// Telmate's provider would restart or replace a VM that still had the old text.
fn plan_new_spellings(plan: &mut Plan<VmQemu>, prior: &VmQemu) {
    let config = plan.config();
    let pairs = prior.pairs().filter_map(|(key, before)| {
        Some((config.path(key), config.value(key)?.text, &before.as_ref()?.text))
    });
    let hotplug = config.get(VmQemu::HOTPLUG);
    let hotplug = hotplug.map(|it| (config.path(VmQemu::HOTPLUG), it.text, &prior.hotplug.text));
    let changed: Vec<_> = pairs.chain(hotplug).filter(|(_, now, before)| now != *before).collect();
    changed.into_iter().for_each(|(path, text, _)| plan.set_nested(&path, &text));
}

/// What is not worth an update of its own.
fn fill_in_what_is_missing(plan: &mut Plan<VmQemu>, prior: Option<&VmQemu>) {
    if let Some(prior) = prior.filter(|_| !plan.config().is_set(VmQemu::VMID)) {
        plan.set(VmQemu::VMID, &prior.real_id());
    }
    for (key, seconds) in VmQemu::WAITS {
        if !plan.config().is_set(key) && plan.planned().value(key).is_none() {
            plan.set(key, &Some(seconds));
        }
    }
}

fn forget_volumes(plan: &mut Plan<VmQemu>, prior: &VmQemu) {
    let (mut unknown, mut slots) = (Vec::new(), Vec::new());
    for (position, disk) in plan.config().nested(VmQemu::DISK).iter().enumerate() {
        let Some(before) = prior.disk.get(position) else { continue };
        // Without a `slot` a block stands for its position, whichever disk the state has there.
        let slot = disk.get(QemuDisk::SLOT).map(|slot| slot.unwrap_or(position as u32));
        slots.extend(
            (!disk.is_set(QemuDisk::SLOT)).then(|| (disk.path(QemuDisk::SLOT), position as u32)),
        );
        let keeps =
            |key, old: &Option<Word>| !disk.is_set(key) || disk.get(key).as_ref() == Some(old);
        let is_same_disk = disk.get(QemuDisk::TYPE).as_ref() == Some(&before.r#type)
            && slot == before.slot
            && keeps(QemuDisk::FILE, &before.file)
            && keeps(QemuDisk::VOLUME, &before.volume);
        let is_renamed = disk.get(QemuDisk::STORAGE).as_ref() != Some(&before.storage)
            || !keeps(QemuDisk::FORMAT, &before.format)
            || plan.may_change(VmQemu::TARGET_NODE);
        // The server names a VM's own volumes, also those that `ignore_changes` has filled in.
        let id = prior.real_id().unwrap_or_default();
        if is_same_disk && is_renamed && given(&before.file).is_some_and(|name| bears_id(name, id))
        {
            unknown.extend([QemuDisk::FILE, QemuDisk::VOLUME].map(|key| disk.path(key)));
        }
        if is_renamed || !is_same_disk {
            let derived = [QemuDisk::FORMAT, QemuDisk::FILE, QemuDisk::VOLUME].into_iter();
            unknown.extend(derived.filter(|key| !disk.is_set(*key)).map(|key| disk.path(key)));
            unknown.push(disk.path(QemuDisk::STORAGE_TYPE));
        }
    }
    slots.into_iter().for_each(|(path, slot)| plan.set_nested(&path, &slot));
    unknown.into_iter().for_each(|path| plan.set_unknown(path));
}

/// The server takes a device that goes out of the order.
fn forget_boot_order(plan: &mut Plan<VmQemu>, prior: &VmQemu) {
    let devices = |vm: &VmQemu| {
        let disks = vm.disk.iter().enumerate().map(|(position, disk)| disk.interface(position));
        (Vec::from_iter(disks), vm.network.len(), vm.usb.len(), vm.hostpci.len())
    };
    let plugs = plan.config().known().and(plan.planned_so_far());
    let plugs = plugs.is_none_or(|wanted| devices(&wanted) != devices(prior));
    let keys = [VmQemu::BOOT, VmQemu::BOOTDISK];
    let changes = plugs || keys.into_iter().any(|key| plan.may_change(key));
    for key in keys {
        if changes && !plan.config().is_set(key) {
            plan.set_unknown(key);
        }
    }
}

fn forget_address(plan: &mut Plan<VmQemu>, prior: &VmQemu) {
    let meaning = |pairs: Option<Spelled<Pairs>>| pairs.unwrap_or_default().meaning;
    let readdresses = (VmQemu::IPCONFIGS.into_iter().zip(prior.ipconfigs()))
        .any(|(key, before)| plan.planned().get(key).map(meaning) != Some(meaning(before.clone())));
    let concerns_address = [
        readdresses,
        plan.may_change(VmQemu::NETWORK),
        plan.may_change(VmQemu::AGENT),
        plan.may_change(VmQemu::SSH_FORWARD_IP),
        plan.may_change(VmQemu::DEFINE_CONNECTION_INFO),
    ];
    if concerns_address.contains(&true) {
        [VmQemu::DEFAULT_IPV4_ADDRESS, VmQemu::SSH_HOST, VmQemu::SSH_PORT]
            .into_iter()
            .for_each(|key| plan.set_unknown(key));
    }
}
