//! The work on a VM's volumes that a write to its config does not do.

mod import;
mod orphans;
mod reshape;
mod stale_entries;

pub use reshape::explain_shrinking;
pub(crate) use stale_entries::note_stale_slots;
pub use stale_entries::slots_to_repair;
