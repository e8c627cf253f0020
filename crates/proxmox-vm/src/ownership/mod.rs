//! Whether a VM is ours: one that we know, or one that we made and lost.

mod abandoned;
mod marks;

pub(crate) use marks::{Owner, owner};
pub use marks::{is_mark, mark_of};
