//! What replaces the VM, and what becomes unknown, by Telmate's rules.

use slipway_plugin::{Context, Parsed, Plan, Result};
use slipway_proxmox_vm::owes_start;

use super::model::{Pairs, QemuDisk, VmQemu};
use super::operations::APPLIED_ADDRESSES;
use crate::provider::Proxmox;
use crate::vm::{self, Caller};

pub async fn refine(
    plan: &mut Plan<VmQemu>,
    proxmox: Option<&Proxmox>,
    cx: &Context,
) -> Result<()> {
    let prior = plan.prior().cloned();
    if let Some(prior) = &prior {
        replace_if_another_machine(plan, prior, cx);
    }
    if prior.is_some() && owes_start(&Caller::new(cx)) {
        plan.set(VmQemu::RUNNING, &Some(true));
    }
    if let Some(prior) = prior.as_ref().map(|prior| prior.with_protection(cx)) {
        if plan.is_replacement() {
            let wanted = plan.config().known().and(plan.planned_so_far());
            let wanted = wanted.map(|wanted| wanted.to_vm(None, None));
            return vm::review_replacement(wanted.as_ref(), &prior, proxmox).await;
        }
        if vm::announce_repair(&prior.label(), cx) {
            plan.set_unknown(VmQemu::REBOOT_REQUIRED);
        }
    }
    if prior.is_some() && !plan.is_update() {
        return Ok(());
    }
    if let Some(prior) = &prior {
        forget_what_changes(plan, prior);
    }
    let is_complete = plan.config().known().is_some();
    match plan.planned_so_far().filter(|_| is_complete) {
        Some(wanted) => {
            let before = prior.as_ref().map(|prior| prior.to_vm(None, None));
            let mut after = wanted.to_vm(prior.as_ref(), None);
            // An order that is spelled out must still hold, though it is not written again.
            if wanted.boot.starts_with("order=") {
                after.boot_order = wanted.boot_order();
            }
            vm::review(&after, before.as_ref(), true, proxmox, cx).await
        }
        None => Ok(()),
    }
}

/// A new ID or address replaces the VM, as in Telmate's provider. An address that was changed by
/// hand is only put back.
fn replace_if_another_machine(plan: &mut Plan<VmQemu>, prior: &VmQemu, cx: &Context) {
    match plan.config().get(VmQemu::VMID) {
        Some(None | Some(0)) => {}
        Some(id) if id == prior.real_id() => {}
        _ => plan.replace(VmQemu::VMID),
    }
    let Some(applied) = cx.recall(APPLIED_ADDRESSES).unwrap_or(Some(prior.ipconfig_texts())) else {
        return;
    };
    let keys = [
        VmQemu::IPCONFIG0,
        VmQemu::IPCONFIG1,
        VmQemu::IPCONFIG2,
        VmQemu::IPCONFIG3,
        VmQemu::IPCONFIG4,
        VmQemu::IPCONFIG5,
    ];
    for (key, applied) in keys.into_iter().zip(applied) {
        let wanted = plan
            .config()
            .get(key)
            .map(|pairs| pairs.unwrap_or(Parsed(Pairs::default())).to_string());
        if plan.may_change(key) && wanted != Some(applied) {
            plan.replace(key);
        }
    }
}

fn forget_what_changes(plan: &mut Plan<VmQemu>, prior: &VmQemu) {
    let (mut unknown, mut slots) = (Vec::new(), Vec::new());
    for (position, disk) in plan.config().nested(VmQemu::DISK).iter().enumerate() {
        let Some(before) = prior.disk.get(position) else { continue };
        // Without a `slot` a block stands for its position, whichever disk the state has there.
        let slot = disk.get(QemuDisk::SLOT).map(|slot| slot.unwrap_or(position as u32));
        slots.extend(
            (!disk.is_set(QemuDisk::SLOT)).then(|| (disk.path(QemuDisk::SLOT), position as u32)),
        );
        let is_same = disk.get(QemuDisk::TYPE).as_ref() == Some(&before.r#type)
            && slot == before.slot
            && disk.get(QemuDisk::STORAGE).as_ref() == Some(&before.storage)
            && !plan.may_change(VmQemu::TARGET_NODE)
            && [
                (QemuDisk::FORMAT, &before.format),
                (QemuDisk::FILE, &before.file),
                (QemuDisk::VOLUME, &before.volume),
            ]
            .iter()
            .all(|(key, old)| !disk.is_set(*key) || disk.get(*key).as_ref() == Some(old));
        if !is_same {
            let derived = [QemuDisk::FORMAT, QemuDisk::FILE, QemuDisk::VOLUME].into_iter();
            unknown.extend(derived.filter(|key| !disk.is_set(*key)).map(|key| disk.path(key)));
            unknown.push(disk.path(QemuDisk::STORAGE_TYPE));
        }
    }
    slots.into_iter().for_each(|(path, slot)| plan.set_nested(&path, &slot));
    unknown.into_iter().for_each(|path| plan.set_unknown(path));
    if plan.may_change(VmQemu::DISK) && !plan.config().is_set(VmQemu::BOOTDISK) {
        plan.set_unknown(VmQemu::BOOTDISK);
    }
    let concerns_address = [
        plan.may_change(VmQemu::NETWORK),
        plan.planned_so_far()
            .is_none_or(|wanted| wanted.ipconfig_texts() != prior.ipconfig_texts()),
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
