//! Starting, stopping and restarting.

mod owed;
mod reboot_group;
mod settle;
mod switch;

pub(crate) use owed::START_OWED;
pub use owed::{owes_restart, owes_start};
