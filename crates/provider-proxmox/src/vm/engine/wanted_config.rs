use slipway_proxmox::Config;
use slipway_proxmox_vm::WantedConfig;
use slipway_proxmox_vm::edit::{ConfigEdit, DiskSpec};

use crate::vm::bpg::Dialect;
use crate::vm::devices::cdrom::Cdrom;
use crate::vm::devices::disk::Disk;
use crate::vm::model::Vm;

/// The config that a plan wants. What `prior` managed and `wanted` does not is removed.
pub(super) struct Planned {
    pub wanted: Vm,
    pub prior: Option<Vm>,
    pub dialect: Dialect,
}

impl WantedConfig for Planned {
    fn edit(&self, id: u32, current: &Config) -> Result<ConfigEdit, String> {
        let mut wanted = Vm { vm_id: Some(id), ..self.wanted.clone() };
        if self.dialect == Dialect::Bpg {
            wanted.fit_as_bpg(self.prior.as_ref(), current);
        }
        wanted.edit(self.prior.as_ref(), current, self.dialect)
    }

    fn blank(&self) -> Result<ConfigEdit, String> {
        self.wanted.blank_edit(self.dialect)
    }

    fn disks(&self) -> Vec<DiskSpec> {
        self.wanted.disk.iter().map(Disk::spec).collect()
    }

    fn manages_cdrom(&self, config: &Config, slot: &str) -> bool {
        let cdrom = self.prior.as_ref().and_then(|prior| prior.cdrom.as_ref());
        cdrom.is_some_and(|cdrom| Cdrom::slot(Some(cdrom), config) == slot)
    }
}
