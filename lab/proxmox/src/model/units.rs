//! Sizes and times.

use std::time::UNIX_EPOCH;

pub(crate) const MIB: u64 = 1 << 20;
pub(crate) const GIB: u64 = 1 << 30;
pub(crate) const NODE_CPUS: u64 = 64;
/// Enough for a thousand VMs of 2 GiB on one node.
pub(crate) const NODE_MEMORY: u64 = 4096 * GIB;

/// Seconds since 1970.
pub(crate) fn now() -> u64 {
    slipway_lab_clock::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}
