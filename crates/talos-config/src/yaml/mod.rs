//! YAML as Talos reads and writes it, which is go-yaml's dialect.

mod compact;
mod plain;
mod read;
mod slips;
mod write;

pub(crate) use compact::write_compact;
pub(crate) use plain::{Plain, resolve, switch};
pub(crate) use read::{Entry, Node, Shape, read, read_one, read_patch};
pub(crate) use write::{sort_keys, write};
