//! Which changes a running VM takes, and which wait for a restart.

use slipway_proxmox::Config;

use super::steps::ConfigEdit;
use crate::config::{
    Drive, Hotplug, cpu_count, has_modern_usb, is_cloud_init_key, mebibytes_of_memory,
    plugged_cpus, split_slot,
};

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
    &["aio", "cache", "discard", "iothread", "product", "queues", "ro", "ssd", "vendor"];

/// What an edit means for a VM that runs.
#[derive(Default)]
pub struct Disturbance {
    /// The change that only a stopped VM takes.
    pub offline: Option<String>,
    /// The keys that take effect at the next start.
    pub cold_keys: Vec<String>,
    /// The keys that do so only if the guest will not give up a device.
    pub unplugged_keys: Vec<String>,
}

#[derive(PartialEq)]
enum Effect {
    Live,
    Unplug,
    Cold,
}

impl Disturbance {
    /// `live` is the config that is in force, without pending changes.
    pub fn of(live: &Config, edit: &ConfigEdit) -> Self {
        let mut found = Self { offline: edit.steps.offline.clone(), ..Self::default() };
        for key in edit.changed_keys() {
            match effect(&key, live, &edit.after) {
                _ if edit.takes_a_boot(&key) => found.cold_keys.push(key),
                Effect::Cold => found.cold_keys.push(key),
                Effect::Unplug => found.unplugged_keys.push(key),
                Effect::Live => {}
            }
        }
        found
    }

    /// Why the VM must restart, if it must.
    pub fn cause(&self) -> Option<String> {
        let keys = &self.cold_keys;
        self.offline.clone().or((!keys.is_empty()).then(|| format!("changing {}", keys.join(", "))))
    }

    pub fn may_restart(&self) -> bool {
        self.cause().is_some() || !self.unplugged_keys.is_empty()
    }
}

fn effect(key: &str, old: &Config, new: &Config) -> Effect {
    let (was, is) = (old.properties(key), new.properties(key));
    let changes = |names: &[&str]| was.differences(&is).any(|name| names.contains(&name));
    let is_cdrom = |config| Drive::at(config, key).map(|drive| drive.is_cdrom);
    let live_if = |holds| if holds { Effect::Live } else { Effect::Cold };
    let plugs = |feature, unplugs| match Hotplug::of(old).allows(feature) {
        true if unplugs => Effect::Unplug,
        allowed => live_if(allowed),
    };
    match split_slot(key).0 {
        _ if ALWAYS_LIVE.contains(&key) || is_cloud_init_key(key) => Effect::Live,
        _ if old.get(key) == new.get(key) => Effect::Live,

        bus @ ("ide" | "sata" | "scsi" | "virtio") => match (is_cdrom(old), is_cdrom(new)) {
            (Some(true), Some(true)) => Effect::Live,
            (Some(false), Some(false)) if !changes(&["file"]) => {
                live_if(!changes(FIXED_WHILE_RUNNING))
            }
            (Some(before), Some(after)) if before != after => Effect::Cold,
            _ if matches!(bus, "ide" | "sata") => Effect::Cold,
            _ => plugs("disk", old.has(key)),
        },
        "net" => {
            let stays_bridged = was.get("bridge").and(is.get("bridge")).is_some();
            match stays_bridged && !changes(&["model", "macaddr", "queues", "mtu"]) {
                true => Effect::Live,
                false => plugs("network", old.has(key)),
            }
        }
        "usb" if has_modern_usb(old) => plugs("usb", old.has(key)),
        "tablet" => plugs("usb", false),
        "vcpus" if plugged_cpus(new) > cpu_count(old) => Effect::Cold,
        "vcpus" => plugs("cpu", plugged_cpus(new) < plugged_cpus(old)),
        "memory" => plugs("memory", mebibytes_of_memory(new) < mebibytes_of_memory(old)),
        "balloon" => live_if((old.get(key) == Some("0")) == (new.get(key) == Some("0"))),
        "agent" => live_if(
            old.has(key)
                && new.has(key)
                && was.differences(&is).all(|it| it == "fstrim_cloned_disks"),
        ),
        "hotplug" => live_if([old, new].iter().all(|config| {
            !config.get(key).is_some_and(|list| list.contains("cpu") || list.contains("memory"))
        })),
        _ => Effect::Cold,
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
