//! Machines and hosts, as any infrastructure has them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Mark;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hardware {
    pub cores: u32,
    /// In MiB.
    pub memory: u32,
    /// In GiB.
    pub disk: u32,
    /// In GiB, by name.
    pub extra_disks: BTreeMap<String, u32>,
}

impl Hardware {
    /// What it has once it is brought to `wanted`. No disk shrinks, and none is taken out.
    pub(crate) fn brought_to(&self, wanted: &Self) -> Self {
        let mut extra_disks = self.extra_disks.clone();
        for (name, size) in &wanted.extra_disks {
            let held = extra_disks.entry(name.clone()).or_default();
            *held = (*held).max(*size);
        }
        Self { disk: self.disk.max(wanted.disk), extra_disks, ..*wanted }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Power {
    On,
    Off,
    /// It may exist, and may run. All else that is said of it is what was last seen.
    Unreachable(String),
    /// There is proof that it was deleted.
    Gone,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    /// The infrastructure's.
    pub id: String,
    pub host: String,
    pub power: Power,
    pub mark: Mark,
    pub hardware: Hardware,
    /// It uses a device of its host, and so migrates only while it is off.
    pub has_host_devices: bool,
}

impl Machine {
    /// One of which only the mark is known.
    pub(crate) fn of_mark(mark: Mark, power: Power) -> Self {
        let (id, hardware) = (mark.id.clone().unwrap_or_default(), mark.hardware.clone());
        Self { id, host: String::new(), power, mark, hardware, has_host_devices: false }
    }

    pub fn is_reachable(&self) -> bool {
        matches!(self.power, Power::On | Power::Off)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Host {
    pub name: String,
    /// Why it can take no machine of the pool, if it cannot.
    pub unfit: Option<String>,
    /// The MiB that its machines may have together, if that is known.
    pub memory: Option<u64>,
    /// The MiB that those which run have been given.
    pub committed: u64,
    /// How many more of the pool's machines its devices suffice for, if they need any.
    pub device_sets: Option<usize>,
}
