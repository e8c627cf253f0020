//! Bounds on input, far above real files, so that a mistake fails quickly. `docs/k3s.md` lists them.

pub struct Limits {
    mebibytes: usize,
    values: usize,
    pub depth: usize,
}

pub const SETTINGS: Limits = Limits { mebibytes: 1, values: 250_000, depth: 64 };
pub const MANIFEST: Limits = Limits { mebibytes: 32, values: 5_000_000, depth: 200 };

/// How much data a tree holds once every alias is written out.
#[derive(Clone, Copy, Default)]
pub struct Weight {
    pub values: usize,
    pub bytes: usize,
    pub depth: usize,
}

impl Weight {
    /// Counts `inner`, which lies `levels` collections down.
    pub fn hold(&mut self, inner: Self, levels: usize) {
        self.values += inner.values;
        self.bytes += inner.bytes;
        self.depth = self.depth.max(inner.depth + levels);
    }
}

impl Limits {
    pub fn check(&self, weight: Weight) -> Result<(), String> {
        let limit = if weight.depth > self.depth {
            return Err(self.too_deep());
        } else if weight.values > self.values {
            format!("{} keys and values", self.values)
        } else if weight.bytes > self.mebibytes << 20 {
            format!("{} MiB", self.mebibytes)
        } else {
            return Ok(());
        };
        Err(format!("the text exceeds the limit of {limit}, with every alias expanded"))
    }

    pub fn too_deep(&self) -> String {
        format!("the text exceeds the limit of {} levels of nesting", self.depth)
    }
}
