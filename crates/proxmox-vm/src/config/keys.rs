//! Kinds of keys, and the few single keys that the engine reads.

use slipway_proxmox::Config;
use uuid::Uuid;

use super::slots::split_slot;

const CLOUD_INIT_KEYS: &[&str] = &[
    "ciuser",
    "cipassword",
    "sshkeys",
    "nameserver",
    "searchdomain",
    "cicustom",
    "citype",
    "ciupgrade",
];

/// Whether the guest reads a key from its cloud-init drive, and so only when it boots.
pub fn is_cloud_init_key(key: &str) -> bool {
    CLOUD_INIT_KEYS.contains(&key) || key.starts_with("ipconfig")
}

/// Whether a key is a piece of hardware, as opposed to a setting.
pub fn is_device(key: &str) -> bool {
    let (kind, number) = split_slot(key);
    (number.is_some() && !matches!(kind, "ipconfig" | "smbios"))
        || key == "watchdog"
        || key == "amd-sev"
}

/// Reads a flag, in any of the server's spellings.
pub fn is_on(text: &str) -> bool {
    matches!(text.to_lowercase().as_str(), "1" | "on" | "yes" | "true")
}

pub fn split_list(text: &str) -> impl Iterator<Item = &str> {
    text.split([';', ',', ' ']).filter(|item| !item.is_empty())
}

pub fn is_template(config: &Config) -> bool {
    config.get("template") == Some("1")
}

pub fn is_protected(config: &Config) -> bool {
    config.get("protection") == Some("1")
}

pub(crate) fn has_agent(config: &Config) -> bool {
    config.property("agent", "enabled").is_some_and(|flag| is_on(&flag))
}

pub(super) fn is_switched_on(config: &Config, key: &str) -> bool {
    config.get(key).is_some_and(is_on)
}

pub(super) fn is_windows(config: &Config) -> bool {
    config.get("ostype").is_some_and(|system| system.starts_with('w'))
}

/// With these systems a VM gets the USB controller that has more ports, and takes devices at any time.
pub(crate) fn has_modern_usb(config: &Config) -> bool {
    matches!(config.get("ostype"), Some("l26" | "win8" | "win10" | "win11"))
}

pub(super) fn number(config: &Config, key: &str) -> Option<u64> {
    config.get(key)?.parse().ok()
}

pub(crate) fn mebibytes_of_memory(config: &Config) -> u64 {
    config.property("memory", "current").and_then(|text| text.parse().ok()).unwrap_or(512)
}

/// Plugged in or not.
pub(crate) fn cpu_count(config: &Config) -> u64 {
    number(config, "sockets").unwrap_or(1) * number(config, "cores").unwrap_or(1)
}

pub(crate) fn plugged_cpus(config: &Config) -> u64 {
    number(config, "vcpus").unwrap_or(cpu_count(config))
}

pub fn system_uuid(config: &Config) -> Option<Uuid> {
    config.property("smbios1", "uuid")?.parse().ok()
}

pub fn set_system_uuid(config: &mut Config, uuid: Uuid) {
    if system_uuid(config) != Some(uuid) {
        config.edit("smbios1", |smbios| smbios.set("uuid", uuid.to_string()));
    }
}
