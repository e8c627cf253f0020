//! The VMs, volumes and pools of all the nodes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{PciMapping, Vm, Volume, VolumeName};
use crate::error::{Result, fail};
use crate::schema::Map;
use crate::{Storage, StorageKind};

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
    /// How much memory each node with a VM used then.
    pub memory_statistics: BTreeMap<String, u64>,
    pub statistics_frozen: bool,
    /// The total memory of each node that refuses a VM for lack of it.
    pub memory_limits: BTreeMap<String, u64>,
    /// The node on which each VM's process is being started.
    pub arriving: BTreeMap<u32, String>,
    pub pci_mappings: BTreeMap<String, PciMapping>,
    /// How long a command over SSH from one node to another takes, in seconds.
    pub ssh_delay: f64,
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
        let nodes: BTreeSet<_> = self.vms.values().map(|vm| &vm.node).collect();
        self.memory_statistics =
            nodes.into_iter().map(|node| (node.clone(), self.used_memory(node))).collect();
        self.silent_storages = self.offline_storages.clone();
        self.has_ha_manager |= !self.ha.is_empty();
    }

    /// pve-storage's `activate_storage`, which comes before any look at a volume.
    pub fn activate(&self, storage: &Storage, node: &str) -> Result<()> {
        storage.check_node(node)?;
        let id = &storage.id;
        match storage.kind {
            _ if !self.offline_storages.contains(id) => Ok(()),
            StorageKind::Nfs => fail!("storage '{id}' is not online"),
            StorageKind::LvmThin => fail!("no such logical volume pve/data"),
            StorageKind::Directory => fail!(
                "unable to activate storage '{id}' - directory is expected to be a mount point but is not mounted: '/mnt/pve/{id}'"
            ),
        }
    }

    /// The volumes that `node` sees on the storage.
    pub fn volumes_on(&self, storage: &Storage, node: &str) -> Vec<(String, VolumeName, Volume)> {
        let prefix = format!("{}:", storage.id);
        self.volumes
            .iter()
            .filter(|((place, volid), _)| {
                place == storage.place(node) && volid.starts_with(&prefix)
            })
            .filter_map(|((_, volid), volume)| {
                Some((volid.clone(), storage.parse(volid).ok()?, volume.clone()))
            })
            .collect()
    }

    /// `vm-ID-disk-N` with the lowest N that is free, whatever the format.
    pub fn free_disk_name(&self, storage: &Storage, node: &str, vmid: u32) -> String {
        let infix = format!("-{vmid}-disk-");
        let here = self.volumes.keys().filter(|(place, volid)| {
            place == storage.place(node) && volid.split(':').next() == Some(&storage.id)
        });
        let taken: Vec<u32> = here
            .filter_map(|(_, volid)| {
                volid.rsplit('/').next()?.split_once(&infix)?.1.split('.').next()?.parse().ok()
            })
            .collect();
        format!("vm{infix}{}", (0..).find(|n| !taken.contains(n)).unwrap_or_default())
    }

    pub fn has_linked_clones(&self, storage: &Storage, node: &str, volid: &str) -> bool {
        let prefix = format!("{volid}/");
        self.volumes
            .keys()
            .any(|(place, id)| place == storage.place(node) && id.starts_with(&prefix))
    }
}
