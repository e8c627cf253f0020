//! Finds what is bound to fail, before anything is stopped, detached or deleted for it. A plan may
//! ask, and a change asks again. Each obstacle is a clause that says why.

mod existing_vm;
mod host;
mod new_vm;
mod prepared;
mod processors;
mod rules;
mod storages;
mod volumes;

pub use existing_vm::{ChangeEffects, ChangeForecast};
pub(crate) use prepared::PreparedChange;
pub use rules::{
    absent_boot_device, conflict, explain_boot_device, forbidden_removal, needs_a_look,
};
pub(crate) use storages::holds_only_raw;
