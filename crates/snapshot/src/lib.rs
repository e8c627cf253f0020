//! Snapshots of a cluster's data, as files on the machine that runs the apply.

mod draft;
mod etcd;

pub use draft::{SnapshotDraft, save_beside};
pub use etcd::check_etcd_snapshot;
