//! Where a configuration does not mean to Telmate's provider what it says.

use slipway_plugin::{Context, Diagnostic, Intent};

use super::model::VmQemu;

/// In private state: the kinds of block that Telmate's provider stored, and the user never wrote.
const INHERITED: &str = "inherited_blocks";

pub fn as_telmate_does(intent: &mut Intent<VmQemu>, cx: &Context) {
    intent.take_blank_as_unset();
    let Some(prior) = intent.prior().cloned() else { return };
    // Telmate's provider never stores the first value of this.
    if prior.ci_wait.is_none() {
        intent.keep(VmQemu::CI_WAIT);
    }
    keep_inherited_devices(intent, &prior, cx);
}

/// Telmate's provider stores the devices that a clone inherits, plans to remove those that have no
/// block, and never does. Here that plan would detach the system's disk.
fn keep_inherited_devices(intent: &mut Intent<VmQemu>, prior: &VmQemu, cx: &Context) {
    let noted: Option<Vec<String>> = cx.recall(INHERITED);
    let is_inherited = |kind: &str| match cx.is_upstream_state() {
        true => prior.is_clone(),
        false => noted.iter().flatten().any(|name| name == kind),
    };
    let config = intent.config();
    let kinds = [
        (VmQemu::DISK.name(), config.is_set(VmQemu::DISK), prior.disk.len()),
        (VmQemu::NETWORK.name(), config.is_set(VmQemu::NETWORK), prior.network.len()),
        (VmQemu::USB.name(), config.is_set(VmQemu::USB), prior.usb.len()),
        (VmQemu::HOSTPCI.name(), config.is_set(VmQemu::HOSTPCI), prior.hostpci.len()),
    ];
    let kept: Vec<_> = (kinds.into_iter())
        .filter(|&(kind, is_written, stored)| !is_written && stored > 0 && is_inherited(kind))
        .map(|(kind, ..)| kind)
        .collect();
    for kind in &kept {
        intent.leave_to_provider(kind);
        if cx.is_upstream_state() {
            let detail = "A clone keeps the devices of a kind for which it has no block at all. To \
                          remove one, write the blocks, apply a change, and then remove its block.";
            let summary = format!("{} keeps its `{kind}` devices", prior.to_vm(None, None).label());
            cx.report(Diagnostic::warning(summary, detail));
        }
    }
    if noted.is_some() || !kept.is_empty() {
        cx.remember(INHERITED, &kept);
    }
}
