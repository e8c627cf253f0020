//! Puts a wanted disk into a draft: by attaching, allocating, importing, moving or growing it.

use super::draft::ConfigDraft;
use super::steps::{DiskMove, DiskResize, SshImport};
use crate::config::{Drive, Hotplug, gibibytes_like, is_iso_typed, split_slot};

/// A wanted disk. What is `None` is left as it is.
#[derive(Clone)]
pub struct DiskSpec {
    /// Such as `scsi0`.
    pub slot: String,
    pub storage: Option<String>,
    pub format: Option<String>,
    pub capacity: Capacity,
    /// A volume to attach, or without `storage` a path on the host.
    pub volume: Option<String>,
    /// The image that fills a new disk. One of content type `iso` needs SSH to the node.
    pub image: Option<String>,
}

/// A size in GiB.
#[derive(Clone, Copy)]
pub enum Capacity {
    /// A smaller disk grows, and a larger one is an error.
    Exactly(f64),
    /// A new disk gets this, or its image's size if that is more. One that exists is left alone.
    Initially(f64),
}

impl Capacity {
    pub(crate) fn exact(self) -> Option<f64> {
        match self {
            Self::Exactly(gibibytes) => Some(gibibytes),
            Self::Initially(_) => None,
        }
    }
}

impl ConfigDraft {
    pub fn place_disk(&mut self, disk: &DiskSpec) {
        let (slot, storage) = (disk.slot.as_str(), disk.storage.as_deref());
        self.steps.placed.insert(slot.into());
        let held = Drive::at(&self.config, slot).map(|drive| drive.volume.name);
        if let Some(volume) = disk.volume.as_ref().filter(|volume| held.as_ref() != Some(volume)) {
            let file = storage.map_or(volume.clone(), |storage| format!("{storage}:{volume}"));
            self.config.remove(slot);
            self.config.edit(slot, |drive| drive.set("file", file));
            return;
        }

        let (Capacity::Exactly(gibibytes) | Capacity::Initially(gibibytes)) = disk.capacity;
        let exact = disk.capacity.exact().is_some();
        let resize = |now| DiskResize { slot: slot.into(), gibibytes, exact, now };
        let allocated = if disk.image.is_some() { 0.0 } else { gibibytes };
        match (self.place_volume(slot, storage, disk.format.as_deref(), allocated), &disk.image) {
            (Some(drive), _) => {
                let present = gibibytes_like(drive.bytes.unwrap_or_default(), Some(gibibytes));
                // Whoever owns a volume may have grown it.
                let will_do = present > gibibytes && drive.is_foreign_to(self.id);
                if exact && present != gibibytes && !will_do {
                    self.steps.sizes.push(resize(drive.bytes));
                }
            }
            (None, Some(image)) => {
                // A disk that only waits to be plugged in cannot be grown.
                let is_cold = matches!(split_slot(slot).0, "ide" | "sata");
                if is_cold || !Hotplug::of(&self.config).allows("disk") {
                    self.steps.offline = Some(format!("importing {slot}"));
                }
                if is_iso_typed(image) {
                    let (slot, image) = (slot.to_owned(), image.clone());
                    self.steps.ssh_imports.push(SshImport { slot, image, drive: String::new() });
                } else {
                    self.config.edit(slot, |drive| drive.set("import-from", image));
                }
                self.steps.sizes.push(resize(None));
            }
            (None, None) => {}
        }
    }

    /// Moves the slot's volume if it is not where it is wanted, or asks for a new one of
    /// `gibibytes`. Returns the drive if it already exists.
    pub fn place_volume(
        &mut self,
        slot: &str,
        storage: Option<&str>,
        format: Option<&str>,
        gibibytes: f64,
    ) -> Option<Drive> {
        self.steps.placed.insert(slot.into());
        let Some(drive) = Drive::at(&self.config, slot).filter(|drive| !drive.is_cdrom) else {
            self.config.set(slot, format!("{}:{gibibytes}", storage.unwrap_or_default()));
            if let Some(format) = format {
                self.config.edit(slot, |drive| drive.set("format", format));
            }
            return None;
        };
        let target = storage.unwrap_or(&drive.volume.storage);
        if target != drive.volume.storage || format.is_some_and(|format| format != drive.format) {
            if drive.is_foreign_to(self.id) {
                self.refuse(format!(
                    "{slot} holds the volume {}, which does not belong to this VM, so the \
                     provider cannot move or convert it",
                    drive.volume
                ));
            }
            let format = format.map(str::to_owned);
            self.steps.moves.push(DiskMove { slot: slot.into(), storage: target.into(), format });
        }
        Some(drive)
    }
}
