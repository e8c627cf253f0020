use slipway_proxmox::Config;
use slipway_proxmox_vm::WantedConfig;
use slipway_proxmox_vm::edit::{ConfigEdit, DiskSpec};

use crate::vm::devices::cdrom::Cdrom;
use crate::vm::devices::disk::Disk;
use crate::vm::model::Vm;

/// The config that a plan wants. What `prior` managed and `wanted` does not is removed.
pub(super) struct Planned {
    pub wanted: Vm,
    pub prior: Option<Vm>,
}

impl WantedConfig for Planned {
    fn edit(&self, id: u32, current: &Config) -> Result<ConfigEdit, String> {
        Vm { vm_id: Some(id), ..self.wanted.clone() }.edit(self.prior.as_ref(), current)
    }

    fn blank(&self) -> Result<ConfigEdit, String> {
        self.wanted.blank_edit()
    }

    fn disks(&self) -> Vec<DiskSpec> {
        self.wanted.disk.iter().map(Disk::spec).collect()
    }

    fn manages_cdrom(&self, config: &Config, slot: &str) -> bool {
        let cdrom = self.prior.as_ref().and_then(|prior| prior.cdrom.as_ref());
        cdrom.is_some_and(|cdrom| Cdrom::slot(Some(cdrom), config) == slot)
    }
}
