//! The one path that every node resource takes through the membership engine: a front describes
//! its node and runs its jobs, and these functions keep the private state and report.

mod apply;
mod parallelism;
mod plan;

pub use apply::{Removal, Verb, conclude, create, forced_nodes, remove, update};
pub use parallelism::parallelism;
pub use plan::{forget_removal, plan, plan_unplaced, planned_removal};

/// Where snapshots go, unless the user says otherwise.
pub const SNAPSHOT_DIRECTORY: &str = "etcd-snapshots";

/// The meaning of `snapshot_directory`.
pub fn snapshot_folder(directory: &str) -> Option<std::path::PathBuf> {
    (!directory.is_empty()).then(|| directory.into())
}
