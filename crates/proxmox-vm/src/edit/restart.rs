//! Which changes a running VM takes, and which wait for a restart.

use slipway_proxmox::Config;

use super::steps::ConfigEdit;
use crate::config::{Drive, Hotplug, is_cloud_init_key, split_slot};

const ALWAYS_LIVE: &[&str] = &[
    "name",
    "description",
    "tags",
    "onboot",
    "protection",
    "startup",
    "hookscript",
    "cpulimit",
    "cpuunits",
];
const FIXED_WHILE_RUNNING: &[&str] =
    &["aio", "cache", "discard", "iothread", "queues", "ssd", "serial"];

/// The changed keys that a running VM takes only by restarting. `old` is the config before the edit.
pub fn keys_needing_restart(old: &Config, edit: &ConfigEdit) -> Vec<String> {
    let hotplug = Hotplug::of(old);
    edit.changed_keys()
        .into_iter()
        .filter(|key| match is_cloud_init_key(key) {
            true => edit.is_news_for_cloud_init(key),
            false => !is_live(key, old, &edit.after, &hotplug),
        })
        .collect()
}

fn is_live(key: &str, old: &Config, new: &Config, hotplug: &Hotplug) -> bool {
    let (was, is) = (old.properties(key), new.properties(key));
    let changes = |names: &[&str]| was.differences(&is).any(|name| names.contains(&name));
    let is_plugged = old.has(key) != new.has(key);
    let is_cdrom = |config| Drive::at(config, key).is_some_and(|drive| drive.is_cdrom);
    match split_slot(key).0 {
        _ if ALWAYS_LIVE.contains(&key) => true,

        "ide" | "sata" | "scsi" if is_cdrom(old) && is_cdrom(new) => true,
        "scsi" | "virtio" if is_plugged || changes(&["file"]) => hotplug.allows("disk"),
        "ide" | "sata" | "scsi" | "virtio" => {
            !is_plugged && !changes(&["file"]) && !changes(FIXED_WHILE_RUNNING)
        }
        "net" => {
            hotplug.allows("network")
                || !(is_plugged || changes(&["model", "macaddr", "queues", "mtu"]))
        }
        "usb" | "tablet" => hotplug.allows("usb"),
        "vcpus" => hotplug.allows("cpu"),
        "memory" => hotplug.allows("memory"),
        "balloon" => (old.get(key) == Some("0")) == (new.get(key) == Some("0")),
        "agent" => !changes(&["enabled", "type"]),
        "hotplug" => [old, new].iter().all(|config| {
            !config.get(key).is_some_and(|list| list.contains("cpu") || list.contains("memory"))
        }),
        _ => false,
    }
}

/// A boot disk that the edit takes out. The server fails at that while the VM runs, where it would
/// leave other drives pending.
pub(crate) fn unplugged_boot_disk(old: &Config, edit: &ConfigEdit) -> Option<String> {
    let hotplug = Hotplug::of(old);
    let order = old.property("boot", "order").or(old.get("bootdisk").map(str::to_owned))?;
    let is_taken_out = |slot: &&str| {
        let Some(was) = Drive::at(&edit.before, slot).filter(|drive| !drive.is_cdrom) else {
            return edit.steps.unplug.contains(*slot);
        };
        Drive::at(&edit.after, slot).is_some_and(|is| is.volume != was.volume)
    };
    let is_hot =
        |slot: &&str| matches!(split_slot(slot).0, "scsi" | "virtio") && hotplug.allows("disk");
    order.split(';').filter(is_hot).find(is_taken_out).map(str::to_owned)
}
