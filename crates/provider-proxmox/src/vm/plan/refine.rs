//! What the plan fills in, and what replaces the VM.

use slipway_plugin::{Context, Diagnostic, Parsed, Plan, Result};
use slipway_proxmox_vm::config::{GroupTag, is_device};
use slipway_proxmox_vm::owes_start;

use super::consequences::{announce_unknown, is_restart_owed};
use super::review::{Proposal, announce_repair, review, review_replacement};
use super::unknowns::{forget_addresses, forget_volumes};
use crate::provider::Proxmox;
use crate::vm::bpg::{Dialect, leave_to_source, password, settle_leavings};
use crate::vm::devices::cloud_init::{Initialization, UserAccount};
use crate::vm::devices::network::NetworkDevice;
use crate::vm::devices::system::Smbios;
use crate::vm::engine::{Caller, MACS_GIVEN};
use crate::vm::model::Vm;
use crate::vm::values::{Mac, owned};

pub async fn refine(plan: &mut Plan<Vm>, proxmox: Option<&Proxmox>, cx: &Context) -> Result<()> {
    // To its plan, a tainted VM is a new one.
    if let Some(proxmox) = proxmox
        && (plan.prior().is_none() || plan.is_update() || plan.is_replacement())
    {
        let id = plan.prior().map_or(plan.config().value(Vm::VM_ID), |prior| prior.vm_id);
        proxmox.cluster.expect_change(id, plan.config().value(Vm::NAME).as_deref());
    }
    let is_bpg_clone = Dialect::of(cx) == Dialect::Bpg && plan.config().is_set(Vm::CLONE);
    if is_bpg_clone {
        leave_to_source(plan);
    }
    give_cards_their_macs(plan, cx)?;
    plan_group_tag(plan);
    forget_stored_password(plan);
    password::show_change(plan, cx);
    match plan.prior().cloned() {
        None => {
            let cards = plan
                .config()
                .get(Vm::NETWORK_DEVICE)
                .filter(|_| plan.config().is_set(Vm::NETWORK_DEVICE));
            if plan.config().is_set(Vm::CLONE) && cards.is_some_and(|cards| cards.is_empty()) {
                let detail = "A clone keeps its source's network interfaces, so an empty list \
                     cannot remove them. Add `network_device { enabled = false }` for \
                     each interface to remove.";
                return Err(Diagnostic::invalid(detail).at(Vm::NETWORK_DEVICE));
            }
            // These describe the new VM, so a clone does not inherit them.
            let fresh = Vm::unconfigured(String::new());
            for (key, value) in [(Vm::STARTED, fresh.started), (Vm::TEMPLATE, fresh.template)] {
                if !plan.config().is_set(key) {
                    plan.set(key, &value);
                }
            }
            if !plan.config().is_set(Vm::POOL_ID) {
                plan.set(Vm::POOL_ID, &fresh.pool_id);
            }
        }
        Some(prior) if prior.is_gone() => {
            plan.set_unknown(Vm::CURRENT_NODE);
            plan.replace(Vm::CURRENT_NODE);
            let detail = "Applying this plan deletes the VM's leftover cloud-init ISO and \
                 creates the VM again.";
            cx.report(Diagnostic::warning(format!("{} no longer exists", prior.label()), detail));
        }
        Some(prior) => refine_update(plan, &prior, cx),
    }
    let is_complete = plan.config().known().is_some();
    if let Some(prior) = plan.prior().filter(|_| plan.is_replacement()) {
        let wanted = plan.planned_so_far().filter(|_| is_complete);
        return review_replacement(wanted.map(Vm::successor_spec), prior, proxmox).await;
    }
    if let Some(prior) = plan.prior().filter(|_| plan.is_update() && !is_complete) {
        announce_unknown(prior, plan.may_change(Vm::CPU) || plan.may_change(Vm::MEMORY), cx);
    }
    match plan.planned_so_far() {
        Some(mut wanted) if plan.prior().is_none() || plan.is_update() => {
            // An unknown block reads as a removed one, so an update is judged once all is known.
            if is_complete || plan.prior().is_none() {
                let mut prior = plan.prior().cloned();
                password::unmask_for_review(&mut wanted, prior.as_mut(), cx);
                let proposal = Proposal::of(&wanted, prior.as_ref(), Dialect::of(cx));
                review(&wanted, prior.as_ref(), proposal, is_complete, proxmox, cx).await?;
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

/// From the configuration alone: a VM that someone has stopped should still run.
fn plan_group_tag(plan: &mut Plan<Vm>) {
    let config = plan.config();
    let tag = || {
        let Some(group) = owned(&config.get(Vm::REBOOT_GROUP)?) else { return Some(None) };
        let port = config.get(Vm::REBOOT_READY_PORT)?.map(|port| port as u16);
        let is_off =
            config.get(Vm::STARTED)? == Some(false) || config.get(Vm::TEMPLATE)? == Some(true);
        Some((!is_off).then(|| GroupTag::new(&group, port).to_string()))
    };
    match tag() {
        Some(tag) => plan.set(Vm::REBOOT_GROUP_TAG, &tag),
        None => plan.set_unknown(Vm::REBOOT_GROUP_TAG),
    }
}

/// One that came with another provider's state would otherwise be left alone.
fn forget_stored_password(plan: &mut Plan<Vm>) {
    let blocks = plan.config().nested(Vm::INITIALIZATION);
    let accounts = blocks.iter().flat_map(|block| block.nested(Initialization::USER_ACCOUNT));
    let write_only = accounts.filter(|account| account.is_set(UserAccount::PASSWORD_WO));
    let paths: Vec<_> = write_only.map(|account| account.path(UserAccount::PASSWORD)).collect();
    paths.iter().for_each(|path| plan.set_nested(path, &String::new()));
}

fn give_cards_their_macs(plan: &mut Plan<Vm>, cx: &Context) -> Result<()> {
    let is_given = plan.config().is_set(Vm::MAC_ADDRESSES);
    if is_given || cx.recall::<bool>(MACS_GIVEN).is_some() {
        cx.remember(MACS_GIVEN, &is_given);
    }
    let cards: Vec<_> = (plan.config().nested(Vm::NETWORK_DEVICE).iter())
        .map(|card| {
            (!card.is_set(NetworkDevice::MAC_ADDRESS))
                .then(|| card.path(NetworkDevice::MAC_ADDRESS))
        })
        .collect();
    match plan.config().get(Vm::MAC_ADDRESSES) {
        // Their number is not known yet.
        _ if plan.planned().nested(Vm::NETWORK_DEVICE).len() < cards.len() => {}
        None => cards.into_iter().flatten().for_each(|path| plan.set_unknown(path)),
        Some(Some(macs)) if macs.len() == cards.len() => {
            for (mac, path) in macs.iter().zip(cards) {
                let mac: Mac =
                    mac.parse().map_err(|why| Diagnostic::invalid(why).at(Vm::MAC_ADDRESSES))?;
                path.into_iter().for_each(|path| plan.set_nested(&path, &Parsed(mac)));
            }
        }
        // Generated configuration has the agent's report here, whose other interfaces come and go.
        Some(Some(macs)) if plan.prior().is_some_and(|prior| lists_every_card(&macs, prior)) => {}
        Some(Some(_)) if plan.may_change(Vm::MAC_ADDRESSES) => {
            return Err(Diagnostic::invalid("Give one address for each `network_device`.")
                .at(Vm::MAC_ADDRESSES));
        }
        Some(_) => {}
    }
    Ok(())
}

fn lists_every_card(macs: &[String], vm: &Vm) -> bool {
    let mut own = vm.network_device.iter().filter_map(|card| card.mac_address);
    macs.len() > vm.network_device.len()
        && own.all(|own| macs.iter().any(|mac| mac.parse() == Ok(*own)))
}

fn refine_update(plan: &mut Plan<Vm>, prior: &Vm, cx: &Context) {
    let caller = Caller::new(cx);
    // With `started` unset, a VM that is off would be left alone.
    if owes_start(&caller) && !plan.config().is_set(Vm::STARTED) {
        plan.set(Vm::STARTED, &Some(true));
    }
    let resumes = is_restart_owed(prior, cx);
    if announce_repair(&prior.label(), cx) || resumes || plan.is_removed(Vm::BOOT_ORDER) {
        plan.set_unknown(Vm::PENDING_CHANGES);
        plan.set_unknown(Vm::CURRENT_NODE);
        plan.set_unknown(Vm::UNUSED_DISKS);
    }
    if cx.is_upstream_state() {
        settle_leavings(plan, prior, cx);
    }
    let target = plan.planned().get(Vm::NODE_NAME);
    let moves =
        plan.may_change(Vm::NODE_NAME) && (target.is_none() || target != prior.current_node);
    if moves && plan.planned().get(Vm::MIGRATE) != Some(true) {
        plan.replace(Vm::NODE_NAME);
        let detail = "Replacing the VM deletes its disks. To move the VM with its disks \
             instead, set `migrate = true`.";
        cx.report(
            Diagnostic::warning(format!("Changing `node_name` replaces {}", prior.label()), detail)
                .at(Vm::NODE_NAME),
        );
    }
    if !plan.is_update() {
        return;
    }

    let wanted = plan.config().known().and(plan.planned_so_far());
    let edit = |wanted: &Vm| wanted.edit(Some(prior), &prior.as_config(), Dialect::Slipway).ok();
    let changed = wanted.as_ref().and_then(edit);
    let stores_order = Dialect::of(cx) == Dialect::Slipway
        || prior.boot_order.as_ref().is_some_and(|order| !order.is_empty());
    let plugs = changed.as_ref().is_none_or(|edit| {
        !edit.steps.unplug.is_empty()
            || edit.changed_keys().iter().any(|key| is_device(key) && !edit.before.has(key))
    });
    match &wanted {
        Some(wanted) if plan.is_removed(Vm::BOOT_ORDER) => {
            plan.set(Vm::BOOT_ORDER, &Some(wanted.default_boot_order(Dialect::Slipway)))
        }
        _ if plugs && stores_order && !plan.config().is_set(Vm::BOOT_ORDER) => {
            plan.set_unknown(Vm::BOOT_ORDER)
        }
        _ => {}
    }
    forget_volumes(plan, prior, moves || plan.may_change(Vm::TEMPLATE));
    forget_addresses(plan, prior, changed.as_ref().map(|edit| &edit.after));

    let uuid = plan.config().nested(Vm::SMBIOS).first().map(|smbios| smbios.get(Smbios::UUID));
    match uuid {
        Some(None) => plan.set_unknown(Vm::UUID),
        Some(Some(Some(uuid))) => plan.set(Vm::UUID, &Some(uuid)),
        _ => {}
    }
}
