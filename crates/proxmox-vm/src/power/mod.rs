//! Starting, stopping and restarting.

mod group_members;
mod owed;
mod reboot_group;
mod settle;
mod switch;

pub(crate) use owed::START_OWED;
pub use owed::{owes_restart, owes_start};
