//! Whether a VM is ours: one that we know, or one that we made and lost.

mod abandoned;
mod marks;

pub use marks::is_mark;
pub(crate) use marks::{Owner, new_mark, owner};
