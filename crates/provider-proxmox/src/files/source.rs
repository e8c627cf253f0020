//! The place that a file comes from.

use std::time::Duration;

use slipway_api::{Error, Kind};

/// A look at a file's source during a plan is short, and its failure changes nothing.
pub(super) const PROBE_LIMIT: Duration = Duration::from_secs(5);

/// A fault of the source must not pass for one of Proxmox.
pub(super) fn from_source(cause: Error) -> Error {
    cause.with_kind(Kind::Refused)
}
