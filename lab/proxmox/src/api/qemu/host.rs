//! What a QEMU process takes from its node: memory, and the devices of PCI mappings.

use crate::call::Call;
use crate::error::{Result, fail};
use crate::model::{Cluster, Vm, pci_address};

/// In the words of QEMU 10.0.
pub(super) const NO_MEMORY: &str =
    "kvm: cannot set up guest memory 'pc.ram': Cannot allocate memory";

/// Counts the call's VM as running on a node, until it does or has failed to.
pub(super) struct Claim<'a>(&'a Call);

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.0.cluster().arriving.remove(&self.0.vmid);
    }
}

/// None if the node lacks the memory.
pub(super) fn claim<'a>(call: &'a Call, node: &str) -> Result<Option<Claim<'a>>> {
    let vm = call.vm()?;
    let mut cluster = call.cluster();
    check_devices(&cluster, node, call.vmid, &vm)?;
    if !cluster.has_room(node, &vm) {
        return Ok(None);
    }
    cluster.arriving.insert(call.vmid, node.into());
    Ok(Some(Claim(call)))
}

/// The slots whose mapping has no device on the node.
pub(super) fn unmapped_slots(call: &Call, node: &str, vm: &Vm) -> Vec<String> {
    let cluster = call.cluster();
    let lacks = |slot: &String| {
        vm.prop(slot, "mapping").is_some_and(|id| cluster.mapped_devices(&id, node) == Some(0))
    };
    vm.slots("hostpci").into_iter().filter(lacks).collect()
}

/// The slots that take a whole device of the mapping. Mediated devices share one.
fn whole_devices(vm: &Vm, id: &str) -> Vec<String> {
    let mut slots = vm.slots("hostpci");
    slots.retain(|slot| {
        vm.prop(slot, "mapping").as_deref() == Some(id) && vm.prop(slot, "mdev").is_none()
    });
    slots
}

fn check_devices(cluster: &Cluster, node: &str, vmid: u32, vm: &Vm) -> Result<()> {
    for id in vm.slots("hostpci").iter().filter_map(|slot| vm.prop(slot, "mapping")) {
        let Some(present) = cluster.mapped_devices(&id, node) else { continue };
        if present == 0 {
            fail!("PCI device mapping not found for '{id}'");
        }
        let holders: Vec<_> = (cluster.occupants(node).filter(|&(other, _)| other != vmid))
            .flat_map(|(other, vm)| vec![other; whole_devices(vm, &id).len()])
            .collect();
        let wanted = whole_devices(vm, &id);
        let Some(slot) = wanted.get(present.saturating_sub(holders.len())) else { continue };
        match (present, holders.first(), pci_address(0)) {
            (1, Some(holder), path) => {
                fail!("PCI device '{path}' already in use by VMID '{holder}'")
            }
            (1, None, path) => fail!("device '{path}' assigned more than once"),
            _ => fail!("could not find a free device for '{slot}'"),
        }
    }
    Ok(())
}
