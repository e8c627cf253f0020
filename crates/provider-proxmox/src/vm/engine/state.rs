//! What the engine saw, as state.

use std::net::IpAddr;

use slipway_plugin::{Context, Diagnostic, Parsed};
use slipway_proxmox::GuestInterface;
use slipway_proxmox_vm::{ObservedVm, VmIdentity};

use crate::vm::bpg::Dialect;
use crate::vm::defaults::Origin;
use crate::vm::link::Direction;
use crate::vm::model::Vm;

/// In private state: the user sets `mac_addresses`, so it is not the agent's to fill.
pub const MACS_GIVEN: &str = "macs_given";

impl Vm {
    pub fn take_identity(&mut self, identity: &VmIdentity) {
        (self.vm_id, self.id) = (Some(identity.id), Some(identity.id.to_string()));
        self.uuid = identity.uuid.map(Parsed);
        self.name = identity.name.clone().or(self.name.take());
    }

    /// The state after an apply. Outputs that the plan promised stay as they are.
    pub fn applied(mut self, found: &ObservedVm, cx: &Context) -> Self {
        let planned = self.disk.clone();
        self.take_config(found, Direction::Read, cx);
        // The owner of a volume may have grown it in this same apply.
        for old in planned.iter().filter(|old| old.size.is_some()) {
            let is_borrowed = self.borrows(old);
            let disk = self.disk.iter_mut().find(|disk| disk.interface == old.interface);
            if let Some(disk) = disk.filter(|disk| is_borrowed && disk.size > old.size) {
                disk.size = old.size;
            }
        }
        self.fill_addresses(found);
        self
    }

    pub fn refreshed(mut self, found: &ObservedVm, direction: Direction, cx: &Context) -> Self {
        let is_bpgs = self.managed_by_bpg().is_some();
        self.take_config(found, direction, cx);
        // bpg's provider cannot read a NUMA node that has no `hostnodes`, and stores an empty block.
        if is_bpgs && self.clone.is_none() && found.config.has("numa0") {
            self.numa = Self::describing(&found.config).numa;
        }
        match direction {
            Direction::Import => Origin::Import.remember(cx),
            _ => self.show_drifted_compute(&found.config, cx),
        }
        if self.has_idle_rng(&found.config) {
            let detail = "The VM was cloned by bpg's provider, which does not add the device to \
                 a new clone. To add it, apply once without the `rng` block and once \
                 with it. That restarts the VM.";
            cx.report(Diagnostic::warning(format!("{} has no `rng` device", self.label()), detail));
        }
        self.started = found.running.or(self.started).or(self.is_template().then_some(false));
        self.pool_id = Some(found.pool.clone().unwrap_or_default());
        // An agent that is silent for a moment takes no address away.
        if found.interfaces.is_some() {
            (self.ipv4_address, self.ipv4_addresses, self.ipv6_addresses) = (None, None, None);
            self.network_interface_names = None;
            self.mac_addresses.take_if(|_| cx.recall(MACS_GIVEN) != Some(true));
        }
        self.fill_addresses(found);
        self
    }

    fn take_config(&mut self, found: &ObservedVm, direction: Direction, cx: &Context) {
        (self.vm_id, self.id) = (Some(found.id), Some(found.id.to_string()));
        self.absorb(&found.config, direction, Dialect::of(cx));
        self.current_node = Some(found.node.clone());
        self.unused_disks = Some(found.unused_volumes());
        self.pending_changes = Some(found.pending.iter().cloned().collect());
    }

    /// Fills in the outputs that are `None`.
    fn fill_addresses(&mut self, found: &ObservedVm) {
        let interfaces = found.interfaces.as_deref().unwrap_or_default();
        let each = |family: fn(&IpAddr) -> bool| {
            let of = |interface: &GuestInterface| {
                interface.addresses().filter(family).map(|a| a.to_string()).collect()
            };
            interfaces.iter().map(of).collect()
        };
        let texts = |text: fn(&GuestInterface) -> String| interfaces.iter().map(text).collect();
        self.ipv4_address
            .get_or_insert_with(|| found.ipv4.map(|a| a.to_string()).unwrap_or_default());
        self.ipv4_addresses.get_or_insert_with(|| each(IpAddr::is_ipv4));
        self.ipv6_addresses.get_or_insert_with(|| each(IpAddr::is_ipv6));
        self.network_interface_names
            .get_or_insert_with(|| texts(|interface| interface.name.clone()));
        self.mac_addresses.get_or_insert_with(|| match interfaces.is_empty() {
            true => found.macs.clone(),
            false => texts(|interface| interface.hardware_address.to_uppercase()),
        });
    }
}
