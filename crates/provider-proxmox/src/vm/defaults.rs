//! Which of the arguments that the configuration leaves out get their defaults back after a change
//! by hand.

use slipway_plugin::{Context, Model, Value};
use slipway_proxmox::Config;

use super::bpg::Dialect;
use super::devices::compute::{Cpu, Memory};
use super::model::Vm;

/// In private state.
const ORIGIN: &str = "origin";
/// In private state: whether `cpu` and `memory` are in the state only to show a change by hand.
const SHOWN: &str = "drift_shown";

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
    /// does, the state gets a block with just those arguments, for the plan to remove.
    pub fn show_drifted_compute(&mut self, config: &Config, cx: &Context) {
        if Origin::recall(cx) != Some(Origin::Blank) {
            return;
        }
        let (was_cpu_shown, was_memory_shown) = cx.recall(SHOWN).unwrap_or_default();
        let Self { cpu, memory, .. } = Self::describing(config);
        let shape = |Cpu { cores, sockets, r#type, hotplugged, numa, .. }| Cpu {
            cores,
            sockets,
            r#type,
            hotplugged,
            numa,
            ..Cpu::default()
        };
        let size = |Memory { dedicated, floating, .. }| Memory {
            dedicated,
            floating,
            ..Memory::default()
        };
        let shown = (
            show_drift(&mut self.cpu, was_cpu_shown, cpu, shape),
            show_drift(&mut self.memory, was_memory_shown, memory, size),
        );
        cx.remember(SHOWN, &shown);
    }
}

/// After an apply, each block of the state is the configuration's.
pub fn forget_shown_drift(cx: &Context) {
    cx.remember(SHOWN, &(false, false));
}

/// Returns whether `block` now shows the `part` of what was `found`, in place of no block.
fn show_drift<M: Model + Default>(
    block: &mut Option<M>,
    was_shown: bool,
    found: Option<M>,
    part: fn(M) -> M,
) -> bool {
    if block.is_some() && !was_shown {
        return false;
    }
    let usual = part(M::default().or_defaults()).to_object();
    *block = found.map(part).filter(|found| found.to_object() != usual);
    block.is_some()
}

/// The default of each argument that a removed block had.
pub fn defaults_in_place_of<M: Model + Default>(removed: &M) -> M {
    let (mut defaults, had) = (M::default().or_defaults().to_object(), removed.to_object());
    if let Value::Map(fields) = &mut defaults {
        fields.retain(|name, _| !had.get(name).is_null());
    }
    M::from_object(&defaults).expect("no argument of the block is required")
}
