//! Where the schema meets the VM engine.

mod caller;
mod spec;
mod state;
mod wanted_config;

pub(crate) use caller::Caller;
pub(crate) use state::MACS_GIVEN;
