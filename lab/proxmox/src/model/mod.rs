//! The state of the cluster.

mod drive;
mod storage;
mod vm;

use std::collections::{BTreeMap, BTreeSet};
use std::time::UNIX_EPOCH;

use serde_json::Value;

use crate::schema::Map;
pub(crate) use drive::{Drive, drives, is_drive};
pub(crate) use storage::{File, Volume, VolumeName};
pub(crate) use vm::{Power, Vm, random_mac};

pub(crate) const MIB: u64 = 1 << 20;
pub(crate) const GIB: u64 = 1 << 30;
pub(crate) const NODE_CPUS: u64 = 64;
pub(crate) const NODE_MEMORY: u64 = 512 * GIB;

#[derive(Default)]
pub(crate) struct Cluster {
    pub vms: BTreeMap<u32, Vm>,
    /// By place (see `Storage::place`) and volume ID.
    pub volumes: BTreeMap<(String, String), Volume>,
    pub pools: BTreeMap<String, Pool>,
    /// The settings of each VM's HA resource.
    pub ha: BTreeMap<u32, Map>,
    pub dead_nodes: BTreeSet<String>,
    pub offline_storages: BTreeSet<String>,
    /// Those that were offline when statistics were last gathered.
    pub silent_storages: BTreeSet<String>,
    /// HA's manager starts with the first resource, and from then on reports on the nodes.
    pub has_ha_manager: bool,
    /// What each VM looked like when statistics were last gathered.
    pub statistics: BTreeMap<u32, Value>,
    pub statistics_frozen: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Pool {
    pub comment: Option<String>,
    pub vms: BTreeSet<u32>,
    pub storages: BTreeSet<String>,
}

impl Pool {
    /// Whether the permission path is that of a member.
    pub fn holds(&self, path: &str) -> bool {
        let vmid = path.strip_prefix("/vms/").and_then(|id| id.parse().ok());
        vmid.is_some_and(|id| self.vms.contains(&id))
            || path.strip_prefix("/storage/").is_some_and(|id| self.storages.contains(id))
    }
}

impl Cluster {
    pub fn pool_of(&self, vmid: u32) -> Option<String> {
        self.pools.iter().find(|(_, pool)| pool.vms.contains(&vmid)).map(|(id, _)| id.clone())
    }

    /// Puts the VM in that pool alone, or in none.
    pub fn set_pool(&mut self, vmid: u32, wanted: Option<&str>) {
        for (id, pool) in &mut self.pools {
            if Some(id.as_str()) == wanted {
                pool.vms.insert(vmid);
            } else {
                pool.vms.remove(&vmid);
            }
        }
    }

    pub fn ha_state(&self, vmid: u32) -> Option<&str> {
        self.ha.get(&vmid).map(|resource| resource.get("state").map_or("started", String::as_str))
    }

    pub fn is_ha_managed(&self, vmid: u32) -> bool {
        self.ha_state(vmid).is_some_and(|state| state != "ignored")
    }

    pub fn gather_statistics(&mut self) {
        let live = self.vms.iter().filter(|(_, vm)| !self.dead_nodes.contains(&vm.node));
        self.statistics = live.map(|(&vmid, vm)| (vmid, vm.statistics(vmid))).collect();
        self.silent_storages = self.offline_storages.clone();
        self.has_ha_manager |= !self.ha.is_empty();
    }
}

/// Seconds since 1970.
pub(crate) fn now() -> u64 {
    slipway_lab_clock::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

pub(crate) fn sha1(text: &str) -> String {
    hex::encode(aws_lc_rs::digest::digest(
        &aws_lc_rs::digest::SHA1_FOR_LEGACY_USE_ONLY,
        text.as_bytes(),
    ))
}

/// Adds the fields of one JSON object to another.
pub(crate) fn merged(mut object: Value, more: Value) -> Value {
    if let (Some(fields), Value::Object(more)) = (object.as_object_mut(), more) {
        fields.extend(more);
    }
    object
}
