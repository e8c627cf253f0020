use slipway_plugin::{Context, Diagnostic, Model, Partial};
use slipway_proxmox::Config;
use slipway_proxmox_vm::config::{CDROM_SLOTS, Drive, slots};

use crate::vm::link::{Device, Link};
use crate::vm::values::{Word, given, slot_on};

#[derive(Model, Clone, Default)]
pub(crate) struct Cdrom {
    /// The ID of the ISO in the drive, such as `local:iso/talos.iso`. Use `none` for an empty
    /// drive, or `cdrom` for the host's physical drive. Defaults to the host's physical drive. A
    /// change swaps the ISO without a restart, but a change to the host's drive may restart the VM.
    #[tf(default = "", check = medium)]
    pub file_id: Option<Word>,
    /// The IDE, SATA or SCSI slot of the drive. A change restarts a running VM, unless both slots
    /// are SCSI and the drive can be hot-plugged.
    #[tf(default = "ide3", check = |slot: String| slot_on(&slot, CDROM_SLOTS))]
    pub interface: Option<String>,
    /// Accepted for compatibility with bpg's provider, and ignored. A change does not affect the
    /// running VM.
    #[tf(
        unrecorded,
        default = false,
        deprecated = "It has no effect. Remove `enabled`: only `file_id` decides what is attached."
    )]
    pub enabled: Option<bool>,
}

fn medium(text: Word) -> Result<(), String> {
    if matches!(&*text, "none" | "cdrom") { Ok(()) } else { super::disk::file_id(text) }
}

impl Cdrom {
    pub fn validate(block: &Partial<'_, Self>, cx: &Context) {
        if block.value(Self::ENABLED) == Some(false)
            && block.get(Self::FILE_ID).is_some_and(|file| given(&file).is_none())
        {
            let warning = Diagnostic::warning(
                "`enabled = false` does not turn off the CD-ROM drive",
                "Without `file_id`, a `cdrom` block attaches the host's physical drive. For an \
                 empty drive, set `file_id = \"none\"`. If the VM needs no drive, remove the \
                 block.",
            );
            cx.report(warning.at(block.path(Self::ENABLED)));
        }
    }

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
