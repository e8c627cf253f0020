//! The machine type.

use slipway_proxmox::{Config, Properties};

use super::keys::is_windows;

pub(super) fn is_q35(config: &Config) -> bool {
    config.property("machine", "type").is_some_and(|kind| kind.contains("q35"))
}

/// For Windows the server pins the type to its QEMU's version, so that `q35` becomes `pc-q35-9.2`.
/// This is the `wanted` machine with that version, if the VM has one of the same family.
pub fn keeping_pinned_version(config: &Config, wanted: &str) -> Properties {
    let mut machine = Properties::parse("machine", wanted);
    let family = match machine.get("type") {
        None | Some("pc") => "pc-i440fx-",
        Some("q35") => "pc-q35-",
        Some(_) => return machine,
    };
    let pinned = config.property("machine", "type").filter(|kind| kind.starts_with(family));
    if let Some(pinned) = pinned.filter(|_| is_windows(config)) {
        machine.set("type", pinned);
    }
    machine
}
