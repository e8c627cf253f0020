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

pub fn arguments() -> Vec<Argument> {
    let lines = include_str!("arguments.txt").lines();
    let rows = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    rows.map(|row| {
        let mut words = row.split_whitespace();
        let (path, place) = (words.next().unwrap(), words.next().unwrap());
        Argument { path, stored_as: (place != "-").then_some(place), values: words.collect() }
    })
    .collect()
}
