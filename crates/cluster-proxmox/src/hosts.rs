//! Which hosts can take a pool's VMs, and how much room they have.

use std::collections::HashMap;

use slipway_api::Result;
use slipway_cluster::{Host, Machine, Power};
use slipway_proxmox::{Guest, ListedNode, PciMapping, Resources};

use crate::marks::tagged_pool;
use crate::{ProxmoxPool, VmSettings};

const MEBIBYTE: u64 = 1 << 20;
/// The MiB that Proxmox itself needs.
const HOST_RESERVE: u64 = 1024;

impl ProxmoxPool {
    pub(crate) async fn list_hosts(&self, machines: &[Machine]) -> Result<Vec<Host>> {
        let (listing, settings) = (self.proxmox.listing(false).await?, &self.settings);
        let mappings = match settings.pci_mappings.is_empty() {
            true => Vec::new(),
            false => self.proxmox.client.pci_mappings().await?,
        };
        let own: HashMap<_, _> =
            machines.iter().filter(|it| it.is_reachable()).map(|it| (it.id.as_str(), it)).collect();
        let mut committed = HashMap::<_, u64>::new();
        for guest in &listing.guests {
            *committed.entry(&guest.node).or_default() +=
                match own.get(guest.vmid.to_string().as_str()) {
                    Some(machine) if machine.power == Power::On => machine.hardware.memory.into(),
                    Some(_) => 0,
                    None => settings.memory_of(guest),
                };
        }
        let host = |node: &ListedNode| {
            let users = own
                .values()
                .filter(|it| it.host == node.node && it.has_host_devices && it.power == Power::On);
            let sets = settings.device_sets(&node.node, &mappings);
            // Without `Sys.Audit`, a host's size is not listed.
            let usable =
                (node.maxmem > 0).then(|| (node.maxmem / MEBIBYTE).saturating_sub(HOST_RESERVE));
            Host {
                name: node.node.clone(),
                unfit: settings.why_unfit(node, &listing, &mappings),
                memory: usable.map(|it| (it as f64 * settings.memory_overcommit) as u64),
                committed: committed.get(&node.node).copied().unwrap_or_default(),
                device_sets: sets.map(|it| it.saturating_sub(users.count())),
            }
        };
        let mut hosts: Vec<_> = listing.nodes.iter().map(host).collect();
        hosts.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(hosts)
    }
}

impl VmSettings {
    /// The MiB that another VM has been given. What it uses now says little of what it will.
    fn memory_of(&self, guest: &Guest) -> u64 {
        match (tagged_pool(&guest.tags), guest.maxmem) {
            // Another pool has just made it, and the listing has yet to learn its size.
            (Some(_), 0) => self.memory.into(),
            (None, _) if guest.is_running() != Some(true) => 0,
            (_, bytes) => bytes / MEBIBYTE,
        }
    }

    /// For how many VMs a host has devices, if they need any.
    fn device_sets(&self, host: &str, mappings: &[PciMapping]) -> Option<usize> {
        let sets = |name: &String| {
            let devices =
                mappings.iter().find(|it| it.id == *name).map_or(0, |it| it.devices_on(host));
            devices / self.pci_mappings.iter().filter(|it| *it == name).count()
        };
        self.pci_mappings.iter().map(sets).min()
    }

    fn why_unfit(
        &self,
        node: &ListedNode,
        listing: &Resources,
        mappings: &[PciMapping],
    ) -> Option<String> {
        let has = |name: &str| {
            listing.storages.iter().any(|it| it.node == node.node && it.storage == name)
        };
        if node.status != "online" {
            Some(format!("is {}", node.status))
        } else if let Some((name, _)) = self.datastores().find(|(name, _)| !has(name)) {
            Some(format!("has no storage {name:?}"))
        } else if self.device_sets(&node.node, mappings) == Some(0) {
            Some(format!("lacks a device of the PCI mappings {}", self.pci_mappings.join(", ")))
        } else {
            let is_small = (1..self.cores.into()).contains(&node.maxcpu);
            is_small.then(|| format!("has only {} CPUs", node.maxcpu))
        }
    }
}
