//! The commands, and the walks that they are made of.

mod apply;
mod calls;
mod change;
mod command;
mod plan;
mod plugin;
mod validate;
mod walk;

pub use change::SavedPlan;
pub use command::execute;
pub use plugin::Installed;
pub use walk::Invocation;
