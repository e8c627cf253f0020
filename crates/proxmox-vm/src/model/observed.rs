use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use slipway_proxmox::{Config, GuestInterface};

use super::record::{VmIdentity, VmRecord};
use crate::config::{Drive, boot_order, is_protected, is_template, system_uuid};

/// A VM as the server has it.
pub struct ObservedVm {
    pub id: u32,
    pub node: String,
    /// With the pending changes in it.
    pub config: Config,
    /// The keys whose change waits for the next start.
    pub pending: BTreeSet<String>,
    /// `None` if it was not looked at, as for a template.
    pub running: Option<bool>,
    pub pool: Option<String>,
    /// What the agent reports; empty if it was not asked. `None` if it should answer and does not.
    pub interfaces: Option<Vec<GuestInterface>>,
    /// Of the first network card that has one: the static address, or what the agent reports.
    pub ipv4: Option<IpAddr>,
    /// Of each network card, in upper case.
    pub macs: Vec<String>,
}

impl ObservedVm {
    /// The volumes that are detached but kept, by their key.
    pub fn unused_volumes(&self) -> BTreeMap<String, String> {
        let unused = self.config.keys().filter(|key| key.starts_with("unused"));
        unused.filter_map(|key| Some((key.into(), self.config.get(key)?.into()))).collect()
    }

    /// The record of a caller that knows no more than this.
    pub fn record(&self) -> VmRecord {
        let name = self.config.get("name").map(str::to_owned);
        let seed = Drive::with_cloud_init_data(&self.config).filter(|(_, drive)| drive.is_seed());
        VmRecord {
            identity: VmIdentity { id: self.id, uuid: system_uuid(&self.config), name },
            node: self.node.clone(),
            seen_on: Some(self.node.clone()),
            pool: self.pool.clone(),
            running: self.running,
            is_template: is_template(&self.config),
            is_protected: is_protected(&self.config),
            volumes: Drive::disks_of(&self.config, self.id)
                .map(|(slot, drive)| (slot.into(), drive.volume.to_string()))
                .collect(),
            boot_order: boot_order(&self.config),
            seed_iso: seed.map(|(_, drive)| drive.volume.to_string()),
            has_seed_data: false,
        }
    }
}
