//! YAML as Talos reads and writes it, which is go-yaml's dialect.

mod plain;
mod read;
mod write;

pub use plain::{Plain, resolve, switch};
pub use read::{Entry, Node, Shape, read, read_one};
pub use write::{sort_keys, write};
