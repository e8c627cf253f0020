//! The ISOs that a VM's snapshots name. After a rollback it could not start without them.

use slipway_api::Result;
use slipway_proxmox::Config;
use slipway_wait::Deadline;

use super::iso::{SEEDS, is_seed_of, seeds_of};
use crate::config::Drive;
use crate::machine::Machine;
use crate::model::VmRecord;

impl Machine<'_> {
    /// Their file IDs.
    pub(super) async fn seeds_in_snapshots(&self, deadline: &Deadline) -> Result<Vec<String>> {
        let list = || self.qemu.snapshot_configs();
        let configs = self.retry(deadline, "list its snapshots").run(list).await?;
        let drives = configs.iter().filter_map(|(_, config)| Drive::with_cloud_init_data(config));
        let files = drives.map(|(_, drive)| drive.volume.to_string());
        Ok(files.filter(|file| is_seed_of(self.qemu.id, file)).collect())
    }

    /// For a VM that is about to go. One that was imported or tainted has no note of them.
    pub async fn note_seeds_in_snapshots(
        &self,
        record: &VmRecord,
        config: &Config,
        deadline: &Deadline,
    ) -> Result<()> {
        if !config.has("parent") {
            return Ok(());
        }
        let mut seeds = seeds_of(record, self.caller);
        let held = self.seeds_in_snapshots(deadline).await?;
        seeds.extend(held.into_iter().map(|file| (self.qemu.node.clone(), file)));
        seeds.sort();
        seeds.dedup();
        SEEDS.set(self.caller, &seeds);
        Ok(())
    }
}
