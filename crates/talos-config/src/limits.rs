//! Bounds on input, far above real configs, so that a mistake fails quickly.

use crate::{ConfigError, Result};

/// The largest message that the Talos API takes.
pub const MAX_BYTES: usize = 32 << 20;
pub const MAX_VALUES: usize = 1_000_000;
pub const MAX_DEPTH: usize = 64;

/// How much data a tree holds once every alias is written out.
#[derive(Clone, Copy, Default)]
pub struct Weight {
    pub values: usize,
    pub bytes: usize,
    pub depth: usize,
}

impl Weight {
    pub const COLLECTION: Self = Self { values: 1, bytes: 0, depth: 1 };

    pub fn scalar(bytes: usize) -> Self {
        Self { values: 1, bytes, depth: 0 }
    }

    /// Counts `inner`, which lies `levels` collections down.
    pub fn hold(&mut self, inner: Self, levels: usize) {
        self.values += inner.values;
        self.bytes += inner.bytes;
        self.depth = self.depth.max(inner.depth + levels);
    }

    pub fn check(self) -> Result<()> {
        let limit = if self.depth > MAX_DEPTH {
            format!("{MAX_DEPTH} levels of nesting")
        } else if self.values > MAX_VALUES {
            format!("{MAX_VALUES} keys and values, counting every alias and copy in full")
        } else if self.bytes > MAX_BYTES {
            format!("{} MiB of text, counting every alias and copy in full", MAX_BYTES >> 20)
        } else {
            return Ok(());
        };
        Err(ConfigError::new(format!("exceeds the limit of {limit}")))
    }
}
