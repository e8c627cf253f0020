use slipway_proxmox::Config;

use super::slots::split_slot;

/// The first key that ties a VM to its node, even while it is stopped.
pub(crate) fn host_device(config: &Config) -> Option<&str> {
    config.keys().find(|key| match split_slot(key).0 {
        "hostpci" | "usb" => config.property(key, "host").is_some_and(|host| host != "spice"),
        "serial" => config.get(key) != Some("socket"),
        "ivshmem" | "parallel" => true,
        _ => config.property(key, "file").is_some_and(|file| file == "cdrom"),
    })
}
