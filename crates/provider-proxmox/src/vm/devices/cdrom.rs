use slipway_plugin::Model;
use slipway_proxmox::Config;
use slipway_proxmox_vm::config::{CDROM_SLOTS, Drive, slots};

use crate::vm::link::{Device, Link};
use crate::vm::values::{Word, given, slot_on};

#[derive(Model, Clone, Default)]
pub(crate) struct Cdrom {
    /// The ISO, such as `local:iso/talos.iso`; `none` for an empty drive; `cdrom` or nothing for
    /// the host's own drive.
    #[tf(default = "", check = medium)]
    pub file_id: Option<Word>,
    /// The slot, on IDE, SATA or SCSI.
    #[tf(default = "ide3", check = |slot: String| slot_on(&slot, CDROM_SLOTS))]
    pub interface: Option<String>,
    /// Has no effect, as in bpg's provider.
    #[tf(
        unrecorded,
        default = false,
        deprecated = "set `file_id` to `none` for an empty drive, or remove the block."
    )]
    pub enabled: Option<bool>,
}

fn medium(text: Word) -> Result<(), String> {
    if matches!(&*text, "none" | "cdrom") { Ok(()) } else { super::disk::file_id(text) }
}

impl Cdrom {
    /// Goes by the name: the user's own for Talos, or the one that it is published under.
    pub fn holds_talos(&self) -> bool {
        let name = given(&self.file_id).and_then(|file| file.rsplit('/').next());
        let name = name.unwrap_or_default().to_lowercase();
        ["talos", "metal-amd64", "metal-arm64", "nocloud-amd64", "nocloud-arm64"]
            .iter()
            .any(|part| name.contains(part))
    }

    /// The slot that the block names, or else that of the VM's first drive, or the default.
    pub fn slot(block: Option<&Self>, config: &Config) -> String {
        (block.and_then(|cdrom| cdrom.interface.clone()))
            .or_else(|| slots(CDROM_SLOTS).find(|slot| Self::is_at(config, slot)))
            .or(Self::INTERFACE.default())
            .unwrap_or_default()
    }
}

impl Device for Cdrom {
    fn is_at(config: &Config, key: &str) -> bool {
        Drive::at(config, key)
            .is_some_and(|drive| drive.is_cdrom && !drive.is_cloud_init() && !drive.is_seed())
    }

    fn link(&mut self, link: &mut Link, slot: &str) {
        if link.reads() {
            self.interface = Some(slot.to_owned());
        } else if link.draft.config.has(slot) && !Self::is_at(&link.draft.config, slot) {
            link.draft.refuse(format!("the CD-ROM cannot go on {slot}, which holds another drive"));
        }
        let is_empty = self.file_id.as_deref() == Some("");
        let held = link.draft.config.property(slot, "file").map(|file| match file.as_str() {
            "cdrom" if is_empty => Word::default(),
            file => file.into(),
        });
        if link.reads() {
            self.file_id = held;
        } else if self.file_id.is_some() && self.file_id != held {
            link.draft.config.edit(slot, |drive| {
                drive.set("file", given(&self.file_id).unwrap_or("cdrom"));
                drive.set("media", "cdrom");
                drive.remove("size");
            });
        }
    }
}
