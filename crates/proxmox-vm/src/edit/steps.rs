use std::collections::BTreeSet;

use secrecy::SecretString;
use slipway_proxmox::Config;

use crate::config::{Drive, is_cloud_init_key};

/// What it takes to make a VM as it is wanted.
pub struct ConfigEdit {
    /// The config once `steps.unplug` is done.
    pub before: Config,
    pub after: Config,
    pub steps: EditSteps,
    /// The order that was asked for, even if it names a device that the VM will not have.
    pub boot_order: Option<Vec<String>>,
    /// The password is written only because the one on the server cannot be read.
    pub restates_password: bool,
}

impl ConfigEdit {
    /// One that takes nothing but a write.
    pub fn between(before: Config, after: Config) -> Self {
        Self {
            before,
            after,
            steps: EditSteps::default(),
            boot_order: None,
            restates_password: false,
        }
    }

    /// Whether the server counts a changed key as in force, though the guest must boot to see it.
    pub fn takes_a_boot(&self, key: &str) -> bool {
        let serial = |config| Drive::at(config, key).map(|_| config.property(key, "serial"));
        let has_new_serial =
            serial(&self.before).zip(serial(&self.after)).is_some_and(|(a, b)| a != b);
        has_new_serial || self.is_news_for_cloud_init(key)
    }

    fn is_news_for_cloud_init(&self, key: &str) -> bool {
        let is_respelled = (key.starts_with("ipconfig") || key == "cicustom")
            && self.before.properties(key) == self.after.properties(key);
        is_cloud_init_key(key) && !is_respelled && !(key == "cipassword" && self.restates_password)
    }

    pub fn changed_keys(&self) -> BTreeSet<String> {
        &self.before.differences(&self.after) | &self.steps.unplug
    }

    /// The first drive of `current` that is taken out.
    pub(crate) fn removed_drive(&self, current: &Config) -> Option<&String> {
        self.steps.unplug.iter().find(|slot| Drive::at(current, slot).is_some())
    }

    /// The slots whose present disk is to move or grow.
    pub(crate) fn reshaped_slots(&self) -> BTreeSet<&str> {
        let moved = self.steps.moves.iter().map(|step| step.slot.as_str());
        let grown = self.steps.sizes.iter().map(|step| step.slot.as_str());
        moved.chain(grown).filter(|slot| self.before.has(slot)).collect()
    }
}

/// What a write needs beyond setting keys.
#[derive(Default)]
pub struct EditSteps {
    /// Devices to take out before anything is put in.
    pub unplug: BTreeSet<String>,
    /// The slots in which a disk is wanted.
    pub placed: BTreeSet<String>,
    pub moves: Vec<DiskMove>,
    pub sizes: Vec<DiskResize>,
    pub ssh_imports: Vec<SshImport>,
    pub seed: SeedStep,
    /// The change that only a stopped VM takes.
    pub offline: Option<String>,
}

pub struct DiskMove {
    pub slot: String,
    pub storage: String,
    pub format: Option<String>,
}

/// A disk that a command on the host must add, because the API will not import its image.
pub struct SshImport {
    pub slot: String,
    pub image: String,
    /// The drive's property string, without the image.
    pub drive: String,
}

pub struct DiskResize {
    pub slot: String,
    pub gibibytes: f64,
    /// It was asked for, so a disk that is already larger is an error.
    pub exact: bool,
    /// The size in bytes, if it is known without reading the config again.
    pub now: Option<u64>,
}

/// What becomes of the VM's seed ISO. Any other that we uploaded for the VM is deleted.
#[derive(Default)]
pub enum SeedStep {
    #[default]
    None,
    /// The ISO with this file ID stays.
    Keep(String),
    Write {
        slot: String,
        data: SeedData,
    },
}

/// Cloud-init data that travels on a NoCloud ISO, because the API takes no snippets.
#[derive(Clone)]
pub struct SeedData {
    /// Where the ISO goes.
    pub storage: String,
    pub user_data: SecretString,
    /// Without it, an instance ID and a host name are made from the VM's config.
    pub meta_data: Option<String>,
    /// Without it, it is made from the `ipconfigN`, `nameserver` and `searchdomain` keys.
    pub network_data: Option<String>,
}
