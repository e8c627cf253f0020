//! Finds what is bound to fail, before anything is stopped, detached or deleted for it. A plan may
//! ask, and a change asks again. Each obstacle is a clause that says why.

mod existing_vm;
mod new_vm;
mod rules;
mod storages;

pub use rules::{absent_boot_device, explain_boot_device, forbidden_removal, needs_a_look};
pub use storages::holds_only_raw;
