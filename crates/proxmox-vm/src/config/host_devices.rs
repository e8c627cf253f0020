use slipway_proxmox::Config;

use super::drive::Drive;
use super::keys::is_on;
use super::slots::split_slot;

/// The first key that ties a VM to its node, even while it is stopped.
pub(crate) fn host_device(config: &Config) -> Option<&str> {
    config.keys().find(|key| match split_slot(key).0 {
        "hostpci" | "usb" => config.property(key, "host").is_some_and(|host| host != "spice"),
        "serial" => config.get(key) != Some("socket"),
        "ivshmem" | "parallel" => true,
        _ => Drive::at(config, key).is_some_and(|drive| {
            let is_shared = config.property(key, "shared").is_some_and(|flag| is_on(&flag));
            drive.volume.storage.is_empty() && drive.volume.name.starts_with('/') && !is_shared
        }),
    })
}
