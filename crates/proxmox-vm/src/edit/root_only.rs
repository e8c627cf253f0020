//! What only `root@pam` may set or remove.

use slipway_proxmox::{Config, Properties};

use super::steps::ConfigEdit;
use crate::config::split_slot;

const KEYS: &[&str] =
    &["args", "affinity", "arch", "hookscript", "hugepages", "keephugepages", "ivshmem", "amd-sev"];

/// Why a key needs root.
pub enum RootOnly {
    /// It has a PCI address or a ROM file, instead of a resource mapping.
    PciDevice,
    /// It has a USB device or port, instead of a resource mapping.
    UsbDevice,
    SerialDevice,
    /// It is a drive with a path on the host.
    HostPath,
    /// It does with any value.
    Always,
}

/// The first key in the edit that needs root. `old` is the config before the edit.
pub fn first_needing_root(old: &Config, edit: &ConfigEdit) -> Option<(String, RootOnly)> {
    edit.changed_keys().into_iter().find_map(|key| {
        let either = |holds: fn(&Properties) -> bool| {
            [old, &edit.after]
                .iter()
                .any(|config| config.has(&key) && holds(&config.properties(&key)))
        };
        let why = match split_slot(&key).0 {
            "hostpci"
                if either(|card| card.get("host").is_some() || card.get("romfile").is_some()) =>
            {
                RootOnly::PciDevice
            }
            "usb" if either(|port| port.get("host").is_some_and(|host| host != "spice")) => {
                RootOnly::UsbDevice
            }
            "serial" if either(|port| port.get("") != Some("socket")) => RootOnly::SerialDevice,
            _ if edit.after.property(&key, "file").is_some_and(|file| file.starts_with('/')) => {
                RootOnly::HostPath
            }
            _ if KEYS.contains(&key.as_str()) => RootOnly::Always,
            _ => return None,
        };
        Some((key, why))
    })
}
