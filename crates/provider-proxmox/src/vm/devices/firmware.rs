//! The small volumes that firmware keeps its state on.

use slipway_plugin::Model;
use slipway_proxmox_vm::config::{Drive, FORMATS, is_on};

use super::disk::read_volume;
use crate::vm::link::{Device, Link};
use crate::vm::values::{Word, given};

#[derive(Model, Clone, Default)]
pub(crate) struct EfiDisk {
    /// The storage that holds the EFI disk. The default applies only at creation, or when you
    /// remove the argument. A change moves the disk, and stops a running VM until the move is done.
    #[tf(default = "local-lvm")]
    pub datastore_id: Option<Word>,
    /// The image format of the EFI disk. Defaults to the format that Proxmox chooses for the
    /// storage. A change converts the disk, and stops a running VM until that is done.
    #[tf(optional, computed, one_of = FORMATS)]
    pub file_format: Option<Word>,
    /// The size of the UEFI variable store. Secure Boot needs `4m`. The default applies only at
    /// creation, or when you remove the argument.
    #[tf(default = "2m", replace, one_of = &["2m", "4m"])]
    pub r#type: Option<Word>,
    /// Whether the Secure Boot keys of Microsoft and of the Linux distributions are enrolled when
    /// the EFI disk is created. The default applies only at creation, or when you remove the
    /// argument. A change restarts a running VM and creates a new EFI disk, without the guest's
    /// boot entries and keys. The old one stays as an unused disk, unless `delete_removed_disks` is
    /// set.
    #[tf(default = false)]
    pub pre_enrolled_keys: Option<bool>,
}

#[derive(Model, Clone, Default)]
pub(crate) struct TpmState {
    /// The storage that holds the TPM state. The default applies only at creation, or when you
    /// remove the argument. A change moves the volume, and stops a running VM until the move is
    /// done.
    #[tf(default = "local-lvm")]
    pub datastore_id: Option<Word>,
    /// The version of the TPM. The default applies only at creation, or when you remove the
    /// argument.
    #[tf(default = "v2.0", replace, one_of = &["v1.2", "v2.0"])]
    pub version: Option<Word>,
}

/// Links a volume whose properties describe what was written to it when it was made.
fn link_formatted(
    link: &mut Link,
    slot: &str,
    storage: &mut Option<Word>,
    format: &mut Option<Word>,
    properties: impl FnOnce(&mut Link),
) {
    let moves = link.draft.steps.moves.len();
    let existed = match link.reads() {
        true => read_volume(&link.draft.config, slot, storage, format).is_some(),
        false => link.draft.place_volume(slot, given(storage), given(format), 1.0).is_some(),
    };
    if link.draft.steps.moves.len() > moves {
        link.draft.steps.offline = Some(format!("moving {slot}"));
    }
    let before = link.draft.config.properties(slot);
    link.is_fresh &= !existed;
    properties(link);
    if let Some(name) =
        before.differences(&link.draft.config.properties(slot)).next().filter(|_| existed)
    {
        link.draft.refuse(format!(
            "{slot} was created with a different `{name}`, which cannot \
             be changed. Revert the change, or replace the VM"
        ));
    }
}

/// Takes out a volume that was made with other properties. Returns whether there was one.
fn make_anew(link: &mut Link, slot: &str, storage: &mut Option<Word>) -> bool {
    let Some(old) = Drive::at(&link.draft.config, slot).filter(|_| !link.reads()) else {
        return false;
    };
    storage.get_or_insert(old.volume.storage.as_str().into());
    link.draft.config.remove(slot);
    link.draft.steps.unplug.insert(slot.into());
    link.draft.steps.offline = Some(format!("recreating {slot}"));
    link.is_fresh = true;
    true
}

impl Device for EfiDisk {
    fn link(&mut self, link: &mut Link, slot: &str) {
        let has_keys =
            link.draft.config.property(slot, "pre-enrolled-keys").is_some_and(|it| is_on(&it));
        let size = link.draft.config.property(slot, "efitype").unwrap_or("2m".into());
        let misfits = self.pre_enrolled_keys == Some(!has_keys)
            || (link.creates() && given(&self.r#type).is_some_and(|wanted| wanted != size));
        if misfits && make_anew(link, slot, &mut self.datastore_id) {
            self.r#type.get_or_insert(size.as_str().into());
            self.pre_enrolled_keys.get_or_insert(has_keys);
        }
        link_formatted(link, slot, &mut self.datastore_id, &mut self.file_format, |link| {
            link.properties(slot).explicit(&mut self.r#type, "efitype", "2m").explicit(
                &mut self.pre_enrolled_keys,
                "pre-enrolled-keys",
                false,
            );
        });
    }
}

impl Device for TpmState {
    fn link(&mut self, link: &mut Link, slot: &str) {
        let version = link.draft.config.property(slot, "version").unwrap_or("v1.2".into());
        if link.creates() && given(&self.version).is_some_and(|wanted| wanted != version) {
            make_anew(link, slot, &mut self.datastore_id);
        }
        link_formatted(link, slot, &mut self.datastore_id, &mut None, |link| {
            link.properties(slot).explicit(&mut self.version, "version", "v1.2");
        });
    }
}
