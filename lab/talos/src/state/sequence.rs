//! The requests that end a boot.

use crate::Release;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sequence {
    Reboot,
    Reset { graceful: bool, reboot: bool, wipe: Wipe },
    Upgrade { release: Release, drain: bool },
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wipe {
    SystemDisk,
    Partitions { state: bool, ephemeral: bool },
}
