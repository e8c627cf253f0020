use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use slipway_proxmox::Config;

use super::keys::split_list;

/// What may be plugged into a running VM.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hotplug(BTreeSet<String>);

impl Hotplug {
    pub fn of(config: &Config) -> Self {
        config.get("hotplug").unwrap_or_default().parse().unwrap_or_default()
    }

    pub fn features(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub fn allows(&self, feature: &str) -> bool {
        self.0.contains(feature)
    }
}

impl Default for Hotplug {
    fn default() -> Self {
        Self(["disk", "network", "usb"].map(String::from).into())
    }
}

impl FromStr for Hotplug {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match text {
            "" | "1" => Self::default(),
            "0" => Self(BTreeSet::new()),
            list => Self(split_list(list).map(str::to_owned).collect()),
        })
    }
}

impl fmt::Display for Hotplug {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut features: Vec<_> = self.features().collect();
        // So that the default reads as the server documents it.
        features.sort_by_key(|feature| *feature != "network");
        f.write_str(&if features.is_empty() { "0".to_owned() } else { features.join(",") })
    }
}
