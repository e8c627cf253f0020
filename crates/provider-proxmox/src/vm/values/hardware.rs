//! Slots, hot-plug features and MAC addresses.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use slipway_plugin::Parsed;
use slipway_proxmox_vm::config::{Hotplug, split_list, split_slot};

/// Checks a slot against buses and how many slots each has.
pub fn slot_on(slot: &str, buses: &[(&str, u32)]) -> Result<(), String> {
    let (bus, number) = split_slot(slot);
    if buses.iter().any(|(name, count)| bus == *name && number.is_some_and(|n| n < *count)) {
        return Ok(());
    }
    let ranges: Vec<_> =
        buses.iter().map(|(bus, count)| format!("{bus}0 to {bus}{}", count - 1)).collect();
    Err(format!("{slot:?} is not one of {}.", ranges.join(", ")))
}

pub fn known_features(hotplug: Parsed<Hotplug>) -> Result<(), String> {
    const FEATURES: &[&str] = &["network", "disk", "cpu", "memory", "usb", "cloudinit"];
    match hotplug.features().find(|feature| !FEATURES.contains(feature)) {
        Some(other) => Err(format!("{other:?} is not {}.", slipway_plugin::describe(FEATURES))),
        None => Ok(()),
    }
}

pub fn distinct_features(text: String) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    match split_list(&text).find(|feature| !seen.insert(*feature)) {
        Some(feature) => Err(format!("The list contains {feature:?} twice.")),
        None => known_features(Parsed(text.parse().unwrap_or_default())),
    }
}

/// A MAC address, in either case.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Mac(pub [u8; 6]);

impl FromStr for Mac {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut bytes = [0; 6];
        let in_pairs = text.split(':').all(|pair| pair.len() == 2);
        match hex::decode_to_slice(text.replace(':', ""), &mut bytes) {
            Ok(()) if in_pairs => Ok(Self(bytes)),
            _ => Err(format!("{text:?} is not a MAC address such as \"02:00:00:AB:CD:EF\".")),
        }
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.map(|byte| format!("{byte:02X}")).join(":"))
    }
}
