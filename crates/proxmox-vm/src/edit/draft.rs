use slipway_proxmox::Config;

use super::cloud_init::has_generated_drive;
use super::restart::unplugged_boot_disk;
use super::steps::{ConfigEdit, EditSteps};
use crate::config::{boot_order, set_boot_order};

/// A config that is being rewritten into the wanted one.
pub struct ConfigDraft {
    /// The VM's ID, which tells its own volumes from others.
    pub id: u32,
    pub config: Config,
    pub steps: EditSteps,
    /// See [`ConfigEdit::boot_order`].
    pub boot_order: Option<Vec<String>>,
    refusal: Option<String>,
}

impl ConfigDraft {
    pub fn new(id: u32, config: Config) -> Self {
        Self { id, config, steps: EditSteps::default(), boot_order: None, refusal: None }
    }

    /// Says why the wanted config cannot be reached. The first reason is kept.
    pub fn refuse(&mut self, why: String) {
        self.refusal.get_or_insert(why);
    }

    /// The edit that leads from `current` to this draft.
    pub fn finish(self, current: &Config) -> Result<ConfigEdit, String> {
        let Self { config: mut after, mut steps, boot_order: asked_order, refusal, .. } = self;
        if let Some(why) = refusal {
            return Err(why);
        }
        let mut before = current.clone();
        for import in &mut steps.ssh_imports {
            import.drive = after.properties(&import.slot).to_string();
            after.remove(&import.slot);
        }
        for key in &steps.unplug {
            if after.get(key) == before.get(key) {
                after.remove(key);
            }
            before.remove(key);
            if key == "tpmstate0" {
                steps.offline = Some("removing the TPM".into());
            }
            if has_generated_drive(current)
                && !has_generated_drive(&before)
                && has_generated_drive(&after)
            {
                steps.offline = Some("replacing the cloud-init drive".into());
            }
        }
        // The server takes an unplugged device out of the boot order, and refuses an absent one
        // in any config but a VM's first.
        let is_first = *current == Config::default();
        let is_away = |slot: &str| {
            steps.unplug.contains(slot)
                || (!is_first && steps.ssh_imports.iter().any(|import| import.slot == slot))
        };
        for config in [&mut before, &mut after] {
            let mut order = boot_order(config);
            order.retain(|slot| config.has(slot) || !is_away(slot));
            set_boot_order(config, &order);
        }
        let mut edit =
            ConfigEdit { steps, boot_order: asked_order, ..ConfigEdit::between(before, after) };
        if let Some(slot) = unplugged_boot_disk(current, &edit) {
            edit.steps.offline = Some(format!("removing the boot disk {slot}"));
        }
        Ok(edit)
    }
}
