//! The requests that end a boot.

use super::PROMOTABLE;
use crate::installer::Installer;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sequence {
    Reboot,
    Reset {
        graceful: bool,
        reboot: bool,
        wipe: Wipe,
    },
    /// Unless it is to `preserve` them, it leaves etcd and wipes `/var`.
    Upgrade {
        installer: Installer,
        drain: bool,
        preserve: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wipe {
    SystemDisk,
    Partitions { state: bool, ephemeral: bool, promoted: [bool; PROMOTABLE.len()] },
}

impl Wipe {
    pub fn of(is_wiped: impl Fn(&str) -> bool) -> Self {
        let promoted = PROMOTABLE.map(|(label, _)| is_wiped(label));
        Self::Partitions { state: is_wiped("STATE"), ephemeral: is_wiped("EPHEMERAL"), promoted }
    }
}
