//! `machine.install.diskSelector`.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use serde::Deserialize;
use wildmatch::WildMatch;

use super::Text;
use crate::Disk;

#[derive(Clone, PartialEq, Deserialize)]
pub(crate) struct DiskSelector(BTreeMap<String, Text>);

impl DiskSelector {
    pub fn pick<'a>(&self, disks: &'a [Disk]) -> Result<&'a Disk> {
        let terms = || self.0.iter().filter_map(|(key, value)| Some((key, value.given()?)));
        let matching =
            disks.iter().filter(|disk| terms().all(|(key, value)| matches(disk, key, value)));
        matching.min_by_key(|disk| &disk.name).with_context(|| {
            let terms: Vec<_> = terms().map(|(key, value)| format!("{key}: {value}")).collect();
            format!("no disks matched the expression: {}", terms.join(", "))
        })
    }
}

fn matches(disk: &Disk, key: &str, value: &str) -> bool {
    let like = |actual: &str| WildMatch::new(value).matches(actual);
    match key {
        "size" => has_size(disk.bytes, value),
        "type" => value == if disk.rotational { "hdd" } else { "ssd" },
        "model" => like(disk.model()),
        "serial" => like(&disk.serial),
        "modalias" => like(disk.modalias()),
        "busPath" => like(&disk.bus_path()),
        // The lab's disks have no WWID or UUID.
        _ => like(""),
    }
}

fn has_size(bytes: u64, condition: &str) -> bool {
    let condition = condition.trim();
    let amount = condition.trim_start_matches(['<', '>', '=']);
    let Ok(ByteSize(wanted)) = amount.trim().parse() else { return false };
    match &condition[..condition.len() - amount.len()] {
        "<" => bytes < wanted,
        "<=" => bytes <= wanted,
        ">" => bytes > wanted,
        ">=" => bytes >= wanted,
        _ => bytes == wanted,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn picks_the_first_disk_that_meets_every_term() {
        let disks = [Disk::new("vda", 100 << 30), Disk::new("sda", 10 << 30)];
        let pick = |yaml| {
            let selector: DiskSelector = serde_saphyr::from_str(yaml).unwrap();
            selector.pick(&disks).ok().map(|disk| disk.name.as_str())
        };
        assert_eq!(pick("size: '> 10GB'"), Some("sda"));
        assert_eq!(pick("size: '> 10GiB'"), Some("vda"));
        assert_eq!(pick("{model: 'QEMU*', size: '<= 1TB'}"), Some("sda"));
        assert_eq!(pick("type: nvme"), None);
    }
}
