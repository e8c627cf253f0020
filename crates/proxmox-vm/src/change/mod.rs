//! Changes a VM that exists. Each step looks before it writes, so any of them can be run again.

mod boot_order;
mod configure;
mod migrate;
mod pool;
mod sequence;

pub(crate) use configure::Age;
pub(crate) use migrate::{StorageMap, anchor, storage_map};
