//! The boot order of a VM whose configuration does not state one.

use slipway_api::Result;
use slipway_proxmox::Config;

use crate::config::{boot_order, drop_absent_boot_devices, is_device};
use crate::disks::DiskReturn;
use crate::edit::ConfigEdit;
use crate::machine::Machine;
use crate::model::VmSpec;

impl Machine<'_> {
    /// Comes after `edit` was made to the config `before`.
    pub(super) async fn tidy_boot_order(
        &mut self,
        spec: &VmSpec,
        returning: &DiskReturn,
        before: &Config,
        edit: &ConfigEdit,
    ) -> Result<()> {
        if returning.disks.is_empty() && !edit.changed_keys().iter().any(|key| is_device(key)) {
            return Ok(());
        }
        let deadline = self.caller.deadline(spec.timeouts.configure);
        let config = self.seen(&deadline).await?.config;
        self.write_edit(&returning.boot_order_edit(&config), &deadline).await?;

        // The server works from the order in force, and so brings back devices that have gone since.
        let config = self.seen(&deadline).await?.config;
        let was_absent = |slot: &String| !before.has(slot) && boot_order(before).contains(slot);
        if boot_order(&config).iter().all(|slot| config.has(slot) || was_absent(slot)) {
            return Ok(());
        }
        let mut tidy = config.clone();
        drop_absent_boot_devices(&mut tidy);
        self.set(config.changes_to(&tidy), &deadline).await
    }
}
