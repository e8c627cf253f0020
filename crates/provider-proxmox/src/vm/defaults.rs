//! Which of the arguments that the configuration leaves out get their defaults back after a change
//! by hand.

use slipway_plugin::{Context, Model};
use slipway_proxmox::Config;

use super::bpg::Dialect;
use super::devices::compute::{Cpu, Memory};
use super::model::Vm;

/// In private state.
const ORIGIN: &str = "origin";

/// How the VM came into the state.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Blank,
    Clone,
    Import,
}

impl Origin {
    fn name(self) -> &'static str {
        match self {
            Self::Blank => "blank",
            Self::Clone => "clone",
            Self::Import => "import",
        }
    }

    pub fn remember(self, cx: &Context) {
        cx.remember(ORIGIN, &self.name());
    }

    pub fn recall(cx: &Context) -> Option<Self> {
        let name: String = cx.recall(ORIGIN)?;
        [Self::Blank, Self::Clone, Self::Import].into_iter().find(|origin| origin.name() == name)
    }
}

impl Vm {
    /// For state that does not say. An import gives `proxmox_vm` an `smbios` block.
    fn likely_origin(&self, cx: &Context) -> Origin {
        match Dialect::of(cx) {
            _ if self.clone.is_some() => Origin::Clone,
            Dialect::Slipway if self.smbios.is_some() => Origin::Import,
            _ => Origin::Blank,
        }
    }

    /// A clone's state loses its `clone` block once the configuration does.
    pub fn remember_if_cloned(&self, cx: &Context) {
        if self.clone.is_some() && Origin::recall(cx).is_none() {
            Origin::Clone.remember(cx);
        }
    }

    /// The part of this state whose defaults are kept up.
    pub fn with_held_defaults(&self, cx: &Context) -> Option<Self> {
        let mut held = match Origin::recall(cx).unwrap_or_else(|| self.likely_origin(cx)) {
            Origin::Import => return None,
            // bpg's state has its own word for some keys that the VM lacks.
            Origin::Blank if self.managed_by_bpg().is_none() => self.clone(),
            Origin::Blank | Origin::Clone => Self { started: self.started, ..Self::default() },
        };
        if Dialect::of(cx) == Dialect::Bpg {
            held.drop_what_bpg_leaves_alone();
        }
        // An administrator has reasons for these, and undoing them can cost data.
        (held.protection, held.template) = (None, None);
        held.disk.iter_mut().for_each(|disk| disk.datastore_id = None);
        held.initialization.iter_mut().for_each(|block| block.datastore_id = None);
        (held.efi_disk, held.tpm_state) = (None, None);
        Some(held)
    }

    /// A blank VM has the defaults of `cpu` and `memory` even without those blocks. If it no longer
    /// does, the state gets the block, for the plan to remove.
    pub fn show_drifted_compute(&mut self, config: &Config, cx: &Context) {
        if Origin::recall(cx) != Some(Origin::Blank) {
            return;
        }
        let Self { cpu, memory, .. } = Self::describing(config);
        let shape =
            |cpu: &Cpu| (cpu.cores, cpu.sockets, cpu.r#type.clone(), cpu.hotplugged, cpu.numa);
        let size = |memory: &Memory| (memory.dedicated, memory.floating);
        let cpu = cpu.filter(|cpu| shape(cpu) != shape(&Cpu::default().or_defaults()));
        let memory = memory.filter(|memory| size(memory) != size(&Memory::default().or_defaults()));
        (self.cpu, self.memory) = (self.cpu.take().or(cpu), self.memory.take().or(memory));
    }
}
