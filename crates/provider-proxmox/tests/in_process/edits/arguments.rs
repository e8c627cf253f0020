//! The arguments that an edit draws from.

pub const DISKS: [&str; 4] = ["scsi0", "scsi1", "virtio0", "sata0"];

pub struct Argument {
    /// As in [`Hcl`](super::hcl::Hcl), with `DISK` or `CARD` for any of those blocks.
    pub path: &'static str,
    /// A key of the server's config, or `key:property`.
    pub stored_as: Option<&'static str>,
    /// In HCL. The first is what the server assumes without that key or property.
    pub values: Vec<&'static str>,
}

impl Argument {
    pub fn from_row(row: &'static str) -> Self {
        let mut words = row.split_whitespace();
        let (path, place) = (words.next().unwrap(), words.next().unwrap());
        Self { path, stored_as: (place != "-").then_some(place), values: words.collect() }
    }
}
