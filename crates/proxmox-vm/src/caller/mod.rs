//! What an operation needs from whoever called it, and what it tells them on the way.

mod contract;
mod note;
mod warning;

pub use contract::{VmCaller, VmCheckpoint};
pub(crate) use note::Note;
pub use warning::VmWarning;
