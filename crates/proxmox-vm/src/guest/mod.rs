//! What the guest says about itself, through the agent or an open port.

mod addresses;
mod agent;
mod readiness;

pub(crate) use addresses::Addresses;
pub use addresses::static_address;
pub use readiness::can_show_it_is_back;
