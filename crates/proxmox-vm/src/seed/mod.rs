//! Cloud-init data on a NoCloud ISO.

mod files;
mod iso;
mod leftovers;
mod snapshots;

pub(crate) use iso::delete_all_seeds;
