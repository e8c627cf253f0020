use std::time::Duration;

use serde_json::value::RawValue;
use slipway_proxmox::Snapshot;
use slipway_wait::Deadline;

use super::warning::VmWarning;
use crate::model::VmIdentity;

/// The caller of an operation on one VM.
pub trait VmCaller: Sync {
    /// A deadline for one step. It should also end when the user interrupts the operation.
    fn deadline(&self, limit: Duration) -> Deadline;

    fn warn(&self, warning: VmWarning);

    /// What the caller must keep if the operation fails later. Each replaces the one before.
    fn checkpoint(&self, checkpoint: VmCheckpoint<'_>);

    /// A note from this or an earlier operation on the VM. Notes hold unfinished work, such as a
    /// restart that is owed, so they must outlive an operation that fails.
    fn note(&self, name: &str) -> Option<Box<RawValue>>;

    fn set_note(&self, name: &str, value: &RawValue);
}

pub enum VmCheckpoint<'a> {
    /// This VM may exist from now on.
    Claimed(&'a VmIdentity),
    /// It is certain that no VM was made.
    NothingCreated,
    /// A change failed, and left this config.
    PartlyChanged(&'a Snapshot),
}
