//! The state of the cluster.

mod cluster;
mod drive;
mod encoding;
mod host;
mod snapshot;
mod storage;
mod units;
mod vm;

pub(crate) use cluster::{Cluster, Pool};
pub(crate) use drive::{Drive, drives, is_drive};
pub(crate) use encoding::{merged, sha1};
pub(crate) use host::{PciMapping, pci_address};
pub(crate) use snapshot::{SNAPSHOT_KEYS, Snapshot};
pub(crate) use storage::{File, Volume, VolumeName};
pub(crate) use units::{GIB, MIB, NODE_CPUS, NODE_MEMORY, now};
pub(crate) use vm::{Power, Vm, random_mac};
