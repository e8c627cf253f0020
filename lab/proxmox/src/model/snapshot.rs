//! A VM's snapshots, and the volumes that they hold on to.

use std::collections::BTreeMap;

use super::{Drive, Vm, drives};
use crate::error::{ApiError, Result};
use crate::schema::{Map, family};

/// The keys that describe a snapshot, or a VM's place among its snapshots.
pub(crate) const SNAPSHOT_KEYS: [&str; 3] = ["parent", "snaptime", "vmstate"];

#[derive(Clone)]
pub(crate) struct Snapshot {
    /// Its section of the config file.
    pub config: Map,
    /// The bytes that each slot's volume had.
    pub sizes: BTreeMap<String, u64>,
}

impl Vm {
    pub fn snapshot(&self, name: &str) -> Result<&Snapshot> {
        let missing = || ApiError::failed(format_args!("snapshot '{name}' does not exist"));
        self.snapshots.get(name).ok_or_else(missing)
    }

    /// The VM as the snapshot has it, switched off.
    pub fn as_of(&self, name: &str) -> Result<Self> {
        let config = self.snapshot(name)?.config.clone();
        let mut then = Self::claim(self.schema, &self.node, "");
        then.config = config;
        Ok(then)
    }

    /// The keys that stay with the VM, whichever snapshot is taken or brought back.
    pub fn outlives_snapshots(key: &str) -> bool {
        key == "description" || family(key) == "unused"
    }

    pub fn snapshot_drives(&self) -> Vec<Drive> {
        self.snapshots.values().flat_map(|it| drives(self.schema, &it.config)).collect()
    }

    /// The volumes that hold the memory of its snapshots.
    pub fn saved_states(&self) -> Vec<String> {
        self.snapshots.values().filter_map(|it| it.config.get("vmstate").cloned()).collect()
    }

    /// qemu-server's `is_volume_in_use`: whether a snapshot or another slot has the drive's volume.
    pub fn is_held_elsewhere(&self, drive: &Drive) -> bool {
        let others = self.drives().into_iter().filter(|it| it.slot != drive.slot);
        (others.chain(self.snapshot_drives()))
            .any(|it| !it.is_unused() && !it.is_cdrom() && it.file() == drive.file())
    }
}
