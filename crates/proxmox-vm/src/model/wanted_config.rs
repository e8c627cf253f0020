use std::collections::BTreeSet;

use slipway_proxmox::Config;

use crate::config::{is_device, split_list, split_slot};
use crate::edit::{CloudInitDrive, ConfigDraft, ConfigEdit, DiskSpec};

/// The keys and drives that a VM should have. The engine asks again after each write, and after
/// each lost reply. [`VmConfig`] is the plain one; a schema with rules of its own is another.
pub trait WantedConfig: Send + Sync {
    /// The edit that VM `id` needs, or why there can be none.
    fn edit(&self, id: u32, current: &Config) -> Result<ConfigEdit, String>;

    /// The first config of a blank VM.
    fn blank(&self) -> Result<ConfigEdit, String> {
        self.edit(0, &Config::default())
    }

    fn disks(&self) -> Vec<DiskSpec>;

    /// Whether an edit sets what the CD-ROM drive in `slot` holds, so that a migration may eject it.
    fn manages_cdrom(&self, config: &Config, slot: &str) -> bool;
}

/// A wanted config in Proxmox's own words. What it does not mention is left alone.
#[derive(Clone, Default)]
pub struct VmConfig {
    /// A numbered key, such as `net0`, keeps the properties that are not given, such as its MAC.
    /// For a slot in `disks`, give only options, such as `discard=on`.
    pub keys: Config,
    pub removed: BTreeSet<String>,
    pub disks: Vec<DiskSpec>,
    pub cloud_init: Option<CloudInitDrive>,
}

impl WantedConfig for VmConfig {
    fn edit(&self, id: u32, current: &Config) -> Result<ConfigEdit, String> {
        let mut draft = ConfigDraft::new(id, current.clone());
        for key in self.removed.iter().filter(|key| current.has(key)) {
            draft.config.remove(key);
            draft.steps.unplug.extend(is_device(key).then(|| key.clone()));
        }
        self.disks.iter().for_each(|disk| draft.place_disk(disk));
        for key in self.keys.keys() {
            if split_slot(key).1.is_none() {
                draft.config.set(key, self.keys.get(key).unwrap_or_default());
                continue;
            }
            let (had, wanted) = (draft.config.properties(key), self.keys.properties(key));
            draft.config.edit(key, |properties| {
                for name in had.differences(&wanted) {
                    wanted.get(name).into_iter().for_each(|value| properties.set(name, value));
                }
            });
        }
        if let Some(drive) = &self.cloud_init {
            draft.place_cloud_init(drive, None);
        }
        let order = self.keys.property("boot", "order");
        draft.boot_order = order.map(|order| split_list(&order).map(str::to_owned).collect());
        draft.finish(current)
    }

    fn disks(&self) -> Vec<DiskSpec> {
        self.disks.clone()
    }

    fn manages_cdrom(&self, _: &Config, slot: &str) -> bool {
        self.keys.has(slot)
    }
}
