//! Tells the file that a resource stored from a later one of the same name.

use slipway_plugin::Context;
use slipway_proxmox::Volume;

const PRIVATE_NAME: &str = "stamp";

/// When a file was written, and its size. A storage can hold no mark of ours.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Stamp(u64, u64);

impl Stamp {
    pub fn of(file: &Volume) -> Self {
        Self(file.ctime, file.size)
    }

    pub fn recall(cx: &Context) -> Option<Self> {
        cx.recall(PRIVATE_NAME).map(|(written, size)| Self(written, size))
    }

    pub fn remember(file: Option<&Volume>, cx: &Context) {
        cx.remember(PRIVATE_NAME, &file.map(|file| (file.ctime, file.size)));
    }

    /// For a refresh. State from an import or another provider has no stamp.
    pub fn adopt(file: &Volume, cx: &Context) {
        if Self::recall(cx).is_none() {
            Self::remember(Some(file), cx);
        }
    }
}
