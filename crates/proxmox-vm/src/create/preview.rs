//! What a clone is going to be, worked out from its source before anything is made. Pure.

use slipway_proxmox::{Config, Resources};

use super::landing::{Landing, volumes_of};
use crate::config::{Drive, gibibytes_like, host_device, is_template};
use crate::disks::explain_shrinking;
use crate::edit::ConfigEdit;
use crate::model::{CloneSpec, VmSpec};
use crate::preflight::holds_only_raw;

pub(crate) struct ClonePreview {
    /// As the clone call leaves it. Only the names of its volumes are made up.
    pub config: Config,
    /// From there to the wanted VM.
    pub edit: ConfigEdit,
    pub landing: Landing,
}

/// A VM to clone, as it is now.
pub(crate) struct Original<'a> {
    pub node: &'a str,
    pub config: &'a Config,
}

impl ClonePreview {
    /// Or why no clone of the original can become the wanted VM.
    pub fn of(
        spec: &VmSpec,
        source: &CloneSpec,
        original: &Original<'_>,
        listing: &Resources,
    ) -> Result<Self, String> {
        if !source.full && !is_template(original.config) {
            return Err("the clone's source is not a template, so a linked clone is not \
                 possible. Use a full clone, or convert the source to a template"
                .into());
        }
        if let Some(why) = too_large_disk(spec, original.config).or(taken_slot(spec, original)) {
            return Err(why);
        }
        let storage = source.storage_on(original.node, listing);
        let config = as_cloned(original.config, spec.id.unwrap_or_default(), storage, listing);
        let edit = spec.edit(&config)?;

        let has_local_volume = |config: &Config| {
            let mut drives = config.keys().filter_map(|slot| Drive::at(config, slot));
            drives.any(|drive| listing.is_local(&drive.volume.storage))
        };
        let migrates = original.node != spec.node && has_local_volume(&config);
        if let Some(why) = anchor(source, original, listing).filter(|_| migrates) {
            return Err(why);
        }
        let later = source.storage.as_deref().filter(|_| storage.is_none());
        let landing = Landing::of(&config, &edit, later, &spec.node, listing);
        Ok(Self { config, edit, landing })
    }

    /// The source's EFI disk and TPM state, where the clone gets new ones.
    pub fn replaced_firmware(&self) -> impl Iterator<Item = &'static str> {
        ["efidisk0", "tpmstate0"].into_iter().filter(|slot| self.edit.steps.unplug.contains(*slot))
    }
}

impl CloneSpec {
    /// The storage that the clone call can name, which must be on the source's node.
    pub(super) fn storage_on(&self, node: &str, listing: &Resources) -> Option<&str> {
        self.storage.as_deref().filter(|storage| !listing.lacks(node, storage))
    }
}

fn as_cloned(original: &Config, id: u32, storage: Option<&str>, listing: &Resources) -> Config {
    let mut config = original.clone();
    let own = original.keys().filter(|key| key.starts_with("unused"));
    own.chain(["template", "parent"]).for_each(|key| config.remove(key));
    for (index, (slot, drive)) in volumes_of(&config.clone()).enumerate() {
        let storage = storage.unwrap_or(&drive.volume.storage);
        let is_raw = listing.kind_of(storage).is_some_and(holds_only_raw);
        let format = if is_raw { "raw" } else { &drive.format };
        let name = if drive.is_cloud_init() { "cloudinit".into() } else { format!("disk-{index}") };
        config.edit(slot, |entry| {
            entry.set("file", format!("{storage}:vm-{id}-{name}.{format}"));
            entry.remove("format");
        });
    }
    config
}

pub(crate) fn too_large_disk(spec: &VmSpec, original: &Config) -> Option<String> {
    spec.config.disks().iter().find_map(|disk| {
        let size = disk.capacity.exact()?;
        let drive = Drive::at(original, &disk.slot).filter(|drive| !drive.is_cdrom)?;
        let inherited = gibibytes_like(drive.bytes?, Some(size));
        let disk = format!("{} of the source", disk.slot);
        (size < inherited).then(|| explain_shrinking(&disk, inherited, size))
    })
}

fn taken_slot(spec: &VmSpec, original: &Original<'_>) -> Option<String> {
    let is_taken = |slot: &str| Drive::at(original.config, slot).is_some_and(|it| !it.is_cdrom);
    let disk =
        spec.config.disks().into_iter().find(|it| it.image.is_some() && is_taken(&it.slot))?;
    Some(format!(
        "the clone's source already has a disk on {}, so an image cannot be imported \
         there. Choose another slot",
        disk.slot
    ))
}

/// What would keep a clone on its source's node.
fn anchor(source: &CloneSpec, original: &Original<'_>, listing: &Resources) -> Option<String> {
    let node = original.node;
    if let Some(key) = host_device(original.config) {
        return Some(format!(
            "the source's {key} is a device of {node}, so a clone cannot leave that node. \
             Remove the device from the source, or create the clone on {node}"
        ));
    }
    // A thin volume alone stands without the base that it is a snapshot of.
    let (slot, _) =
        volumes_of(original.config).filter(|_| !source.full).find(|(slot, drive)| {
            let storage = &drive.volume.storage;
            !(drive.is_cloud_init() || *slot == "tpmstate0")
                && listing.is_local(storage)
                && listing.kind_of(storage) != Some("lvmthin")
        })?;
    Some(format!(
        "a linked clone cannot leave {node}, whose local storage holds the base image of \
         {slot}. Use a full clone, or move the template to a shared storage"
    ))
}
