//! Where a configuration does not mean to Telmate's provider what it says.

use slipway_plugin::{Context, Diagnostic, Intent};
use slipway_proxmox_vm::config::bears_id;

use super::flat;
use super::model::VmQemu;
use crate::vm::values::given;

/// In private state: what the state has, and the user never wrote a block for. Each entry is a kind
/// of block, such as `disk`, or another VM's volume.
const UNWRITTEN: &str = "unwritten_blocks";

pub fn as_telmate_does(intent: &mut Intent<VmQemu>, cx: &Context) {
    intent.take_blank_as_unset();
    if let Some(prior) = intent.prior().cloned() {
        // Telmate's provider never stores the first value of this.
        if prior.ci_wait.is_none() {
            intent.keep(VmQemu::CI_WAIT);
        }
        let noted: Option<Vec<String>> = cx.recall(UNWRITTEN);
        let earlier = noted.as_deref().unwrap_or_default();
        let mut kept = keep_unwritten_kinds(intent, &prior, earlier, cx);
        kept.extend(keep_foreign_disks(intent, &prior, earlier, cx));
        if noted.is_some() || !kept.is_empty() {
            cx.remember(UNWRITTEN, &kept);
        }
    }
    flat::expand(intent);
}

/// Telmate's provider stores the disks and cards that a clone inherits, plans to remove those that have no
/// block, and never does. Here that plan would detach the system's disk. The same goes for devices
/// that the flat arguments made.
fn keep_unwritten_kinds(
    intent: &mut Intent<VmQemu>,
    prior: &VmQemu,
    noted: &[String],
    cx: &Context,
) -> Vec<String> {
    let config = intent.config();
    let flat_disk = prior.storage.is_some() || flat::is_given(&config, VmQemu::STORAGE);
    let flat_card = prior.nic.is_some() || flat::is_given(&config, VmQemu::NIC);
    let kinds = [
        (VmQemu::DISK.name(), config.is_set(VmQemu::DISK), prior.disk.len(), flat_disk),
        (VmQemu::NETWORK.name(), config.is_set(VmQemu::NETWORK), prior.network.len(), flat_card),
    ];
    // An import has every device too, and no `clone`.
    let is_inherited = match prior.is_clone() {
        true => cx.is_upstream_state(),
        false => given(&config.value(VmQemu::CLONE)).is_some(),
    };
    let mut kept = Vec::new();
    for (kind, is_written, stored, is_flat) in kinds {
        let stays = is_inherited || is_flat || noted.iter().any(|name| name == kind);
        if is_written || stored == 0 || !stays {
            continue;
        }
        intent.leave_to_provider(kind);
        kept.push(kind.into());
        if is_inherited && !is_flat {
            let detail = "The clone has no blocks of this kind, so it keeps the devices that it \
                 inherited. To remove one, add a block for each device, apply a \
                 change, and then remove that device's block.";
            let summary = format!("{} keeps its `{kind}` devices", prior.to_vm(None, None).label());
            cx.report(Diagnostic::warning(summary, detail));
        }
    }
    kept
}

/// It also stores what a CSI driver has attached.
fn keep_foreign_disks(
    intent: &mut Intent<VmQemu>,
    prior: &VmQemu,
    noted: &[String],
    cx: &Context,
) -> Vec<String> {
    let disks = intent.config().nested(VmQemu::DISK);
    let written: Vec<_> = disks.iter().map(|disk| disk.known()).collect();
    let mut kept = Vec::new();
    for (position, disk) in prior.disk.iter().enumerate() {
        let Some((volume, file)) = given(&disk.volume).zip(given(&disk.file)) else { continue };
        let is_foreign = !bears_id(file, prior.real_id().unwrap_or_default());
        let has_block = written.iter().enumerate().any(|(at, block)| match block {
            Some(block) => block.interface(at) == disk.interface(position),
            None => at == position,
        });
        let was_there = cx.is_upstream_state() || noted.iter().any(|name| name == volume);
        if is_foreign && was_there && !has_block {
            intent.keep_block(VmQemu::DISK, position);
            kept.push(volume.into());
        }
    }
    kept
}
