//! The memory and the PCI devices of the nodes.

use super::{Cluster, GIB, MIB, NODE_MEMORY, Vm};

/// What a node uses with no VM running.
const BASE_MEMORY: u64 = 2 * GIB;

#[derive(Clone)]
pub(crate) struct PciMapping {
    /// The node of each device.
    pub nodes: Vec<String>,
    /// Whether starts and migrations heed it. Otherwise it is only listed.
    pub is_enforced: bool,
}

/// The address of a mapping's first, second or later device on a node.
pub(crate) fn pci_address(index: usize) -> String {
    format!("0000:{:02x}:00.0", index + 1)
}

fn memory_with<'a>(vms: impl Iterator<Item = &'a Vm>) -> u64 {
    vms.map(|vm| vm.memory_mib().saturating_mul(MIB)).fold(BASE_MEMORY, u64::saturating_add)
}

impl Cluster {
    pub fn total_memory(&self, node: &str) -> u64 {
        self.memory_limits.get(node).copied().unwrap_or(NODE_MEMORY)
    }

    /// Every guest is taken to have touched all of its memory.
    pub fn used_memory(&self, node: &str) -> u64 {
        let running = self.vms.values().filter(|vm| vm.node == node && vm.is_running());
        memory_with(running).min(self.total_memory(node))
    }

    /// As of the last statistics.
    pub fn listed_memory(&self, node: &str) -> u64 {
        let used = self.memory_statistics.get(node).copied().unwrap_or(BASE_MEMORY);
        used.min(self.total_memory(node))
    }

    /// The VMs that run on the node, or are about to.
    pub fn occupants(&self, node: &str) -> impl Iterator<Item = (u32, &Vm)> {
        self.vms.iter().map(|(&vmid, vm)| (vmid, vm)).filter(move |(vmid, vm)| {
            (vm.node == node && vm.is_running())
                || self.arriving.get(vmid).is_some_and(|there| there == node)
        })
    }

    pub fn has_room(&self, node: &str, vm: &Vm) -> bool {
        self.memory_limits.get(node).is_none_or(|&limit| {
            memory_with(self.occupants(node).map(|(_, other)| other).chain([vm])) <= limit
        })
    }

    /// How many devices the mapping has on the node. None if it is taken to have enough.
    pub fn mapped_devices(&self, id: &str, node: &str) -> Option<usize> {
        let mapping = self.pci_mappings.get(id).filter(|mapping| mapping.is_enforced)?;
        Some(mapping.nodes.iter().filter(|own| *own == node).count())
    }
}
