//! A drive's property string.

use super::GIB;
use crate::schema::{Map, Schema, family, format_size, parse_size, regex};

#[derive(Clone)]
pub(crate) struct Drive {
    pub slot: String,
    pub props: Map,
    schema: &'static Schema,
}

/// Whether the key is that of an attached drive. `unusedN` is not.
pub(crate) fn is_drive(key: &str) -> bool {
    ["ide", "scsi", "virtio", "sata", "efidisk", "tpmstate"].contains(&family(key))
}

/// The attached and the unused drives of a config, in order of key.
pub(crate) fn drives(schema: &'static Schema, config: &Map) -> Vec<Drive> {
    let keys = config.iter().filter(|(key, _)| is_drive(key) || family(key) == "unused");
    keys.map(|(slot, value)| Drive::parse(schema, slot, value)).collect()
}

impl Drive {
    pub fn parse(schema: &'static Schema, slot: &str, text: &str) -> Self {
        let mut drive = Self { slot: slot.into(), props: schema.props(slot, text), schema };
        if let Some(size) = drive.size() {
            drive.set_size(size);
        }
        drive
    }

    pub fn print(&self) -> String {
        self.schema.print(&self.slot, &self.props)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.props.get(key).map(String::as_str)
    }

    pub fn file(&self) -> &str {
        self.get("file").unwrap_or_default()
    }

    /// None for an empty drive, the host's CD drive and a host path.
    pub fn storage(&self) -> Option<&str> {
        self.file().split_once(':').map(|(id, _)| id).filter(|id| !id.starts_with('/'))
    }

    pub fn size(&self) -> Option<u64> {
        parse_size(self.get("size")?)
    }

    pub fn set_size(&mut self, bytes: u64) {
        self.props.insert("size".into(), format_size(bytes));
    }

    /// Points the drive at a new volume, whose name now tells the format.
    pub fn set_volume(&mut self, volid: &str) {
        self.props.insert("file".into(), volid.into());
        self.props.remove("format");
    }

    /// The bytes to allocate, if this has the form `storage:GiB`.
    pub fn size_to_allocate(&self) -> Option<u64> {
        let gib =
            regex!(r"^[^/:]+:([0-9]+(?:\.[0-9]+)?)$").captures(self.file())?[1].parse::<f64>();
        Some(((gib.ok()? * GIB as f64) as u64) / 1024 * 1024)
    }

    pub fn is_unused(&self) -> bool {
        family(&self.slot) == "unused"
    }

    pub fn is_cloudinit(&self) -> bool {
        regex!(r"[:/](vm-[0-9]+-)?cloudinit(\.[a-z0-9]+)?$").is_match(self.file())
    }

    /// True of the cloud-init drive too.
    pub fn is_cdrom(&self) -> bool {
        self.get("media") == Some("cdrom")
    }

    /// A CD-ROM drive other than cloud-init's. Its medium never belongs to the VM.
    pub fn is_removable(&self) -> bool {
        self.is_cdrom() && !self.is_cloudinit()
    }

    /// Whether the options make sense together.
    pub fn is_coherent(&self) -> bool {
        let set = |key: &str| self.get(key).is_some_and(|value| value.parse() != Ok(0.0));
        let needs = [
            ("mbps_max", "mbps"),
            ("mbps_rd_max", "mbps_rd"),
            ("mbps_wr_max", "mbps_wr"),
            ("bps_max_length", "mbps_max"),
            ("bps_rd_max_length", "mbps_rd_max"),
            ("bps_wr_max_length", "mbps_wr_max"),
            ("iops_max_length", "iops_max"),
            ("iops_rd_max_length", "iops_rd_max"),
            ("iops_wr_max_length", "iops_wr_max"),
        ];
        let excludes =
            [("mbps", "mbps_rd"), ("mbps", "mbps_wr"), ("iops", "iops_rd"), ("iops", "iops_wr")];
        let bad_cdrom = set("snapshot") || set("format") || family(&self.slot) == "virtio";
        needs.iter().all(|(option, needed)| !set(option) || set(needed))
            && !excludes.iter().any(|(one, other)| set(one) && set(other))
            && !(self.is_cdrom() && bad_cdrom)
    }
}
