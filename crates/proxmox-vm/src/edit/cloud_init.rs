//! Puts the drive that carries cloud-init data into a draft.

use slipway_proxmox::Config;

use super::draft::ConfigDraft;
use super::steps::{SeedData, SeedStep};
use crate::config::Drive;

#[derive(Clone)]
pub struct CloudInitDrive {
    /// Without it: where the VM already has one, or else `ide2` if that is free.
    pub slot: Option<String>,
    pub data: CloudInitData,
}

#[derive(Clone)]
pub enum CloudInitData {
    /// Proxmox makes it from the VM's config.
    Generated {
        storage: String,
        /// Whether a drive on another storage is replaced, instead of left there.
        must_be_on_storage: bool,
        format: Option<String>,
    },
    /// We put it on an ISO.
    Seed(SeedData),
    /// It is on the seed ISO with this file ID, which we could not write again.
    KeptSeed(String),
}

impl ConfigDraft {
    /// Returns the drive's slot. It does not take the one that is `reserved` for the CD-ROM.
    pub fn place_cloud_init(&mut self, wanted: &CloudInitDrive, reserved: Option<&str>) -> String {
        let found = Drive::with_cloud_init_data(&self.config);
        let found_slot = found.as_ref().map(|(slot, _)| slot.as_str());
        let is_free = |slot: &&str| {
            Some(*slot) != reserved
                && self.config.property(slot, "file").is_none_or(|file| file == "none")
        };
        let free_slot = ["ide2", "ide3", "ide1", "ide0"].into_iter().find(is_free);
        let slot = wanted.slot.as_deref().or(found_slot).or(free_slot).unwrap_or("ide2").to_owned();
        if Drive::at(&self.config, &slot).is_some_and(|drive| !drive.is_cdrom) {
            self.refuse(format!("the cloud-init drive cannot go on {slot}, which holds a disk"));
        } else if reserved == Some(&slot) && wanted.slot.is_some() {
            self.refuse(format!(
                "the cloud-init drive cannot go on {slot}, which is the CD-ROM's slot"
            ));
        }
        self.steps.seed = match &wanted.data {
            CloudInitData::Generated { .. } => SeedStep::None,
            CloudInitData::Seed(data) => SeedStep::Write { slot: slot.clone(), data: data.clone() },
            CloudInitData::KeptSeed(file) => SeedStep::Keep(file.clone()),
        };

        if let Some((old_slot, drive)) = found {
            if old_slot == slot && wanted.data.fits(&drive) {
                return slot;
            }
            // A VM may have only one, and it holds nothing that is not generated again.
            self.config.remove(&old_slot);
            self.steps.unplug.insert(old_slot);
            self.steps.offline = Some("replacing the cloud-init drive".into());
        }
        let CloudInitData::Generated { storage, format, .. } = &wanted.data else {
            self.config.set(&slot, "none,media=cdrom");
            return slot;
        };
        self.config.set(&slot, format!("{storage}:cloudinit"));
        if let Some(format) = format {
            self.config.edit(&slot, |drive| drive.set("format", format));
        }
        slot
    }
}

impl CloudInitData {
    fn fits(&self, drive: &Drive) -> bool {
        match self {
            Self::Generated { storage, must_be_on_storage, format } => {
                drive.is_cloud_init()
                    && (!must_be_on_storage || *storage == drive.volume.storage)
                    && format.as_ref().is_none_or(|format| *format == drive.format)
            }
            Self::Seed(_) | Self::KeptSeed(_) => !drive.is_cloud_init(),
        }
    }
}

/// A VM may have only one such drive, and one whose removal is pending counts.
pub(crate) fn has_generated_drive(config: &Config) -> bool {
    config.keys().any(|key| Drive::at(config, key).is_some_and(|drive| drive.is_cloud_init()))
}
