//! What bpg's provider would send for a plan.

use slipway_plugin::Model;
use slipway_proxmox::Config;
use slipway_proxmox_vm::config::{Drive, gibibytes_like};

use crate::vm::devices::agent::Agent;
use crate::vm::devices::disk::DEFAULT_SIZE;
use crate::vm::devices::system::OperatingSystem;
use crate::vm::model::Vm;

impl Vm {
    /// The plan without what bpg leaves alone, and with the blocks whose defaults it writes.
    pub fn as_bpg_plans(&self, prior: Option<&Self>) -> Self {
        let mut wanted = self.clone();
        if self.clone.is_some() {
            wanted.replace_inherited(&[self, prior.unwrap_or(self)], &Self::default());
        }
        wanted.boot_order.take_if(|order| order.is_empty());
        let is_blank = prior.is_none() && self.clone.is_none();
        if is_blank || prior.is_some_and(|prior| prior.operating_system.is_some()) {
            wanted.operating_system.get_or_insert_with(|| OperatingSystem::default().or_defaults());
        }
        if is_blank {
            wanted.agent.get_or_insert_with(|| Agent::default().or_defaults());
        }
        wanted
    }

    /// The part of that which depends on the config that the VM has.
    pub fn fit_as_bpg(&mut self, prior: Option<&Self>, current: &Config) {
        let Some(prior) = prior else {
            for disk in self.disk.iter_mut().filter(|disk| disk.size.is_none()) {
                let bytes = Drive::at(current, &disk.interface).and_then(|drive| drive.bytes);
                let is_small = bytes.is_some_and(|it| gibibytes_like(it, None) < DEFAULT_SIZE);
                disk.size = is_small.then_some(DEFAULT_SIZE);
            }
            return;
        };
        let rng = |vm: &Self| vm.rng.as_ref().map(Model::to_object);
        if prior.has_idle_rng(current) && rng(self) == rng(prior) {
            self.rng = None;
        }
        // The state has bpg's word for these keys being absent, which must not be written back.
        if !current.has("keyboard") && self.keyboard_layout == prior.keyboard_layout {
            self.keyboard_layout = None;
        }
        if !current.has("scsihw") && self.scsi_hardware == prior.scsi_hardware {
            self.scsi_hardware = None;
        }
        if let (Some(cpu), Some(before)) = (&mut self.cpu, &prior.cpu) {
            cpu.r#type
                .take_if(|model| !current.has("cpu") && before.r#type.as_ref() == Some(model));
        }
    }
}
