mod limits;
mod read;
mod syntax;
#[cfg(test)]
mod tests;
mod tree;
mod write;

pub use read::{Settings, read, read_manifest};
pub use syntax::foreign_space;
pub use tree::{Entry, Node, Shape};
pub use write::write;
