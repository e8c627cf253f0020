//! The work on a VM's volumes that a write to its config does not do.

mod departed;
mod import;
mod last_seen;
mod orphans;
mod other_users;
mod reshape;
mod stale_entries;

pub use departed::DepartedDisk;
pub(crate) use departed::DiskReturn;
pub(crate) use last_seen::LastSeenDisks;
pub use reshape::explain_shrinking;
pub(crate) use stale_entries::note_stale_slots;
pub use stale_entries::slots_to_repair;
