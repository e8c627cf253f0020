//! What a drive slot holds: a volume on a storage, an ISO, or cloud-init data.

use slipway_proxmox::{Config, Resources, VolumeId};

use super::slots::{CDROM_SLOTS, slots};

pub const FORMATS: &[&str] = &["raw", "qcow2", "vmdk"];
pub const GIBIBYTE: u64 = 1 << 30;
/// How the name of each ISO of cloud-init data that we upload starts.
pub(crate) const SEED_PREFIX: &str = "iso/slipway-vm-";

/// What a drive slot holds.
pub struct Drive {
    /// The storage is empty for a path on the host, `none` and `cdrom`.
    pub volume: VolumeId,
    pub format: String,
    pub bytes: Option<u64>,
    pub is_cdrom: bool,
}

impl Drive {
    pub fn at(config: &Config, slot: &str) -> Option<Self> {
        let properties = config.properties(slot);
        let file = properties.get("file")?;
        let volume = file.parse().unwrap_or(VolumeId { storage: String::new(), name: file.into() });
        let extension =
            file.rsplit_once('.').map(|(_, end)| end).filter(|end| FORMATS.contains(end));
        Some(Self {
            format: properties.get("format").or(extension).unwrap_or("raw").to_owned(),
            bytes: properties.get("size").and_then(parse_size),
            is_cdrom: properties.get("media") == Some("cdrom") || is_cloud_init(&volume),
            volume,
        })
    }

    /// The VM's cloud-init drive, or the seed ISO that stands in for it, and its slot.
    pub fn with_cloud_init_data(config: &Config) -> Option<(String, Self)> {
        let mut drives =
            slots(CDROM_SLOTS).filter_map(|slot| Some((slot.clone(), Self::at(config, &slot)?)));
        drives.find(|(_, drive)| drive.is_cloud_init() || drive.is_seed())
    }

    /// The attached disks that VM `id` owns, its EFI disk and TPM among them, with their slots.
    pub(crate) fn disks_of(config: &Config, id: u32) -> impl Iterator<Item = (&str, Self)> {
        let slots = config.keys().filter(|key| !key.starts_with("unused"));
        let drives = slots.filter_map(|slot| Some((slot, Self::at(config, slot)?)));
        drives.filter(move |(_, drive)| !drive.is_cdrom && drive.is_owned_by(id))
    }

    /// It holds an ISO of cloud-init data that we uploaded.
    pub fn is_seed(&self) -> bool {
        self.volume.name.starts_with(SEED_PREFIX)
    }

    pub fn is_cloud_init(&self) -> bool {
        is_cloud_init(&self.volume)
    }

    pub fn holds_iso(&self) -> bool {
        self.is_cdrom && !self.is_cloud_init() && !self.volume.storage.is_empty()
    }

    /// It passes the node's own drive through.
    pub(crate) fn is_host_cdrom(&self) -> bool {
        self.volume.storage.is_empty() && self.volume.name == "cdrom"
    }

    /// The CD-ROM drives whose medium only the VM's node has. Each blocks a migration.
    pub(crate) fn local_media<'c>(
        config: &'c Config,
        listing: &Resources,
    ) -> impl Iterator<Item = (&'c str, Self)> {
        let drives = config.keys().filter_map(|slot| Some((slot, Self::at(config, slot)?)));
        drives.filter(|(_, drive)| {
            drive.is_host_cdrom() || drive.holds_iso() && listing.is_local(&drive.volume.storage)
        })
    }

    /// It asks for a volume, as `local-lvm:8` does.
    pub fn is_unallocated(&self) -> bool {
        self.volume.name == "cloudinit" || self.volume.name.parse::<f64>().is_ok()
    }

    pub fn is_owned_by(&self, id: u32) -> bool {
        bears_id(&self.volume.name, id)
    }

    /// In a config that is rebuilt from state, a size stands where the name is not recorded.
    pub fn is_foreign_to(&self, id: u32) -> bool {
        !self.is_unallocated() && !self.is_owned_by(id)
    }
}

/// Proxmox names a volume after the VM that owns it.
pub fn bears_id(volume: &str, id: u32) -> bool {
    let name = volume.rsplit('/').next().unwrap_or_default();
    ["vm", "base"].iter().any(|kind| name.starts_with(&format!("{kind}-{id}-")))
}

fn is_cloud_init(volume: &VolumeId) -> bool {
    let stem = volume.name.rsplit('/').next().and_then(|name| name.split('.').next());
    stem.is_some_and(|stem| {
        stem == "cloudinit" || (stem.starts_with("vm-") && stem.ends_with("-cloudinit"))
    }) && !volume.name.starts_with("iso/")
}

/// The API imports no image of this content type.
pub fn is_iso_typed(file: &str) -> bool {
    file.parse::<VolumeId>().is_ok_and(|file| file.parts().0 == "iso")
}

/// Reads a size such as `2560M` or `1.5T` as bytes.
pub fn parse_size(text: &str) -> Option<u64> {
    let number = text.trim_end_matches(['K', 'M', 'G', 'T']);
    let power = ["", "K", "M", "G", "T"].iter().position(|unit| *unit == &text[number.len()..])?;
    let number =
        number.parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0)?;
    Some((number * 1024f64.powi(power as i32)) as u64)
}

/// A size in GiB, to compare with `wanted`. Whole numbers are rounded down, so that an image of
/// 2252 MiB has the size 2.
pub fn gibibytes_like(bytes: u64, wanted: Option<f64>) -> f64 {
    let exact = bytes as f64 / GIBIBYTE as f64;
    match wanted.filter(|wanted| wanted.fract() != 0.0) {
        // A thin pool rounds up to 4 MiB.
        Some(wanted) if (0.0..4.0 / 1024.0).contains(&(exact - wanted)) => wanted,
        Some(_) => exact,
        None => exact.floor(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drive(text: &str) -> Drive {
        let mut config = Config::default();
        config.set("scsi0", text);
        Drive::at(&config, "scsi0").unwrap()
    }

    #[test]
    fn sizes_read_in_every_unit() {
        for (text, bytes) in
            [("528K", 528 << 10), ("2560M", 2560 << 20), ("1.5T", 3 << 39), ("7", 7)]
        {
            assert_eq!(parse_size(text), Some(bytes));
        }
        assert_eq!(["", "G", "-1G", "4GG", "4GB"].map(parse_size), [None; 5]);
    }

    #[test]
    fn a_linked_clone_owns_its_overlay_and_not_its_base() {
        let linked = drive("local:100/base-100-disk-1.qcow2/101/vm-101-disk-1.qcow2,size=4G");
        assert!(linked.is_owned_by(101) && !linked.is_owned_by(100) && !linked.is_owned_by(10));
        assert_eq!(linked.format, "qcow2");
    }

    #[test]
    fn only_the_servers_own_image_is_a_cloud_init_drive() {
        assert!(drive("local:100/vm-100-cloudinit.qcow2,media=cdrom").is_cloud_init());
        assert!(!drive("local:iso/cloudinit.iso,media=cdrom").is_cloud_init());
    }
}
