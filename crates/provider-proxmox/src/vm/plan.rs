//! Makes the plan tell the truth: what becomes unknown, and what is replaced.

use slipway_plugin::{Context, Diagnostic, Parsed, Plan, Result};
use slipway_proxmox::Config;

use super::devices::cloud_init::Initialization;
use super::devices::disk::Disk;
use super::devices::firmware::EfiDisk;
use super::devices::network::NetworkDevice;
use super::devices::system::Smbios;
use super::power::{Owed, RESTART_OWED, START_OWED};
use super::read::MACS_GIVEN;
use super::review::{review, review_replacement};
use super::stale::announce_repair;
use super::text::Mac;
use super::translate::{Edit, is_device};
use super::{Vm, guest};
use crate::Proxmox;

pub async fn refine(plan: &mut Plan<Vm>, proxmox: Option<&Proxmox>, cx: &Context) -> Result<()> {
    if let Some((proxmox, id)) = proxmox.zip(plan.prior().and_then(|prior| prior.vm_id)) {
        proxmox.strays.rule_out(id);
    }
    give_cards_their_macs(plan, cx)?;
    match plan.prior().cloned() {
        None => {
            let cards = plan
                .config()
                .get(Vm::NETWORK_DEVICE)
                .filter(|_| plan.config().is_set(Vm::NETWORK_DEVICE));
            if plan.config().is_set(Vm::CLONE) && cards.is_some_and(|cards| cards.is_empty()) {
                let detail = "A clone keeps its source's cards. Write `network_device { enabled = false }` for each that it is to lose.";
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
        Some(prior) => refine_update(plan, &prior, cx),
    }
    let is_complete = plan.config().known().is_some();
    if let Some(prior) = plan.prior().filter(|_| plan.is_replacement()) {
        let wanted = plan.planned_so_far().filter(|_| is_complete);
        return review_replacement(wanted.as_ref(), prior, proxmox).await;
    }
    match plan.planned_so_far() {
        Some(wanted) if plan.prior().is_none() || plan.is_update() => {
            let may_restart = plan.may_change(Vm::CPU) || plan.may_change(Vm::MEMORY);
            if !is_complete
                && may_restart
                && plan.prior().is_some_and(|prior| prior.started == Some(true))
            {
                let detail = "Some of its settings are known only after apply, and its CPU or memory may change.";
                cx.report(Diagnostic::warning(format!("{} may restart", wanted.label()), detail));
            }
            // An unknown block reads as a removed one, so an update is judged once all is known.
            if is_complete || plan.prior().is_none() {
                review(&wanted, plan.prior(), is_complete, proxmox, cx).await?;
            }
            Ok(())
        }
        _ => Ok(()),
    }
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
    // With `started` unset, a VM that is off would be left alone.
    if cx.recall(START_OWED) == Some(true) && !plan.config().is_set(Vm::STARTED) {
        plan.set(Vm::STARTED, &Some(true));
    }
    let owed: Owed = cx.recall(RESTART_OWED).unwrap_or_default();
    let resumes =
        prior.started == Some(true) && owed.is_due(prior.pending_changes.iter().flatten());
    if announce_repair(&prior.label(), cx) || resumes || plan.is_removed(Vm::BOOT_ORDER) {
        plan.set_unknown(Vm::PENDING_CHANGES);
        plan.set_unknown(Vm::CURRENT_NODE);
        plan.set_unknown(Vm::UNUSED_DISKS);
    }
    if resumes {
        let detail = "An earlier apply changed its config, and ended before the restart.";
        cx.report(Diagnostic::warning(format!("{} will restart", prior.label()), detail));
    }
    let target = plan.planned().get(Vm::NODE_NAME);
    let moves =
        plan.may_change(Vm::NODE_NAME) && (target.is_none() || target != prior.current_node);
    if moves && plan.planned().get(Vm::MIGRATE) != Some(true) {
        plan.replace(Vm::NODE_NAME);
        let detail = "Its disks will be lost. Set `migrate = true` to move it with them instead.";
        cx.report(
            Diagnostic::warning(format!("A new node replaces {}", prior.label()), detail)
                .at(Vm::NODE_NAME),
        );
    }
    if !plan.is_update() {
        return;
    }

    let wanted = plan.config().known().and(plan.planned_so_far());
    let changed =
        wanted.as_ref().and_then(|wanted| Edit::new(wanted, Some(prior), &prior.as_config()).ok());
    let plugs = changed.as_ref().is_none_or(|edit| {
        !edit.steps.unplug.is_empty()
            || edit.changed_keys().iter().any(|key| is_device(key) && !edit.before.has(key))
    });
    match &wanted {
        Some(wanted) if plan.is_removed(Vm::BOOT_ORDER) => {
            plan.set(Vm::BOOT_ORDER, &Some(wanted.default_boot_order()))
        }
        _ if plugs && !plan.config().is_set(Vm::BOOT_ORDER) => plan.set_unknown(Vm::BOOT_ORDER),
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

/// A volume that moves gets a new name, and the format of its new storage.
fn forget_volumes(plan: &mut Plan<Vm>, prior: &Vm, all_are_renamed: bool) {
    let (mut unknown, mut emptied) = (Vec::new(), None);
    let configured = plan.config().nested(Vm::DISK);
    for (index, disk) in plan.planned().nested(Vm::DISK).iter().enumerate() {
        let before = prior
            .disk
            .iter()
            .find(|before| Some(&before.interface) == disk.get(Disk::INTERFACE).as_ref());
        let Some(before) = before else { continue };
        let moves = disk.value(Disk::DATASTORE_ID) != before.datastore_id;
        let is_converted = disk.value(Disk::FILE_FORMAT) != before.file_format;
        let is_swapped = disk.value(Disk::PATH_IN_DATASTORE) != before.path_in_datastore;
        let is_set = |key| configured.get(index).is_some_and(|disk| disk.is_set(key));
        if (moves || is_converted || all_are_renamed) && !is_set(Disk::PATH_IN_DATASTORE) {
            unknown.push(disk.path(Disk::PATH_IN_DATASTORE));
        }
        if (moves || is_swapped) && !is_set(Disk::FILE_FORMAT) {
            unknown.push(disk.path(Disk::FILE_FORMAT));
        }
        if is_swapped && configured.get(index).is_some_and(|disk| !disk.is_set(Disk::SIZE)) {
            unknown.push(disk.path(Disk::SIZE));
        }
    }
    for disk in plan.config().nested(Vm::EFI_DISK) {
        if plan.may_change(Vm::EFI_DISK) && !disk.is_set(EfiDisk::FILE_FORMAT) {
            unknown.push(disk.path(EfiDisk::FILE_FORMAT));
        }
    }
    for block in plan.config().nested(Vm::INITIALIZATION) {
        let was_inline = prior.initialization.as_ref().is_some_and(Initialization::is_inline);
        let changes = plan.may_change(Vm::INITIALIZATION);
        if changes && !block.is_set(Initialization::FILE_FORMAT) {
            let storage =
                |vm: &Vm| vm.initialization.as_ref().and_then(|block| block.datastore_id.clone());
            let stays =
                plan.planned_so_far().is_some_and(|wanted| storage(&wanted) == storage(prior));
            unknown.extend((!stays || was_inline).then(|| block.path(Initialization::FILE_FORMAT)));
        }
        let feeds_iso = [
            plan.may_change(Vm::NAME),
            plan.may_change(Vm::NETWORK_DEVICE),
            plan.may_change(Vm::SMBIOS),
        ];
        if Initialization::may_be_inline(&block)
            && (changes || all_are_renamed || feeds_iso.contains(&true))
        {
            unknown.push(block.path(Initialization::ISO_FILE_ID));
        } else if was_inline && !Initialization::may_be_inline(&block) {
            emptied = Some(block.path(Initialization::ISO_FILE_ID));
        }
    }
    unknown.into_iter().for_each(|path| plan.set_unknown(path));
    emptied.into_iter().for_each(|path| plan.set_nested(&path, &String::new()));
}

/// A mere restart keeps the addresses known: others build on them, and might be replaced otherwise.
fn forget_addresses(plan: &mut Plan<Vm>, prior: &Vm, after: Option<&Config>) {
    let before = prior.as_config();
    let concerns_addresses =
        |key: &str| key.starts_with("net") || key.starts_with("ipconfig") || key == "agent";
    let may_change = match after {
        Some(after) => before.differences(after).iter().any(|key| concerns_addresses(key)),
        None => {
            plan.may_change(Vm::NETWORK_DEVICE)
                || plan.may_change(Vm::INITIALIZATION)
                || plan.may_change(Vm::AGENT)
        }
    };
    if !may_change && !plan.may_change(Vm::STARTED) && !plan.may_change(Vm::TEMPLATE) {
        return;
    }
    let planned = plan.planned_so_far().map(|wanted| wanted.as_config());
    match planned
        .filter(|config| config.has("net0"))
        .and_then(|config| guest::static_address(&config, "net0"))
    {
        Some(address) => plan.set(Vm::IPV4_ADDRESS, &Some(address.to_string())),
        None => plan.set_unknown(Vm::IPV4_ADDRESS),
    }
    plan.set_unknown(Vm::IPV4_ADDRESSES);
    plan.set_unknown(Vm::IPV6_ADDRESSES);
    plan.set_unknown(Vm::NETWORK_INTERFACE_NAMES);
    if !plan.config().is_set(Vm::MAC_ADDRESSES) {
        plan.set_unknown(Vm::MAC_ADDRESSES);
    }
}
