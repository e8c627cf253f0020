//! Volumes that the server failed to free. When it cannot get a storage's lock while it destroys a
//! VM, drops a cloud-init drive or undoes a failed create, it notes that in a log and goes on.

use slipway_api::Result;
use slipway_proxmox::{Config, Volume, VolumeId};
use slipway_wait::Deadline;

use crate::caller::VmWarning;
use crate::config::Drive;
use crate::machine::Machine;

impl Machine<'_> {
    /// Deletes the `chosen` volumes that bear the ID of this VM, provided that no VM has that ID.
    pub async fn sweep(&self, chosen: impl Fn(&Volume) -> bool, deadline: &Deadline) {
        let sweep = || self.try_sweep(&chosen, deadline);
        if let Err(cause) = self.retry(deadline, "have its leftover disks deleted").run(sweep).await
        {
            let (id, node) = (self.qemu.id, self.qemu.node.clone());
            self.caller.warn(VmWarning::DisksLeftOver { id, node, cause });
        }
    }

    /// Deletes the volume of a cloud-init drive that is no longer in `config`, if it is still there.
    pub async fn free_dropped(
        &self,
        volume: &VolumeId,
        config: &Config,
        deadline: &Deadline,
    ) -> Result<()> {
        let is_attached = |key| Drive::at(config, key).is_some_and(|drive| drive.volume == *volume);
        // A running VM keeps the drive until its next start.
        if self.running != Some(false) || config.keys().any(is_attached) {
            return Ok(());
        }
        let (client, node) = (&self.cluster.client, &self.qemu.node);
        match self.retry(deadline, "list its disks").run(|| client.find_file(node, volume)).await? {
            Some(_) => self.cluster.delete_file(node, volume, deadline).await,
            None => Ok(()),
        }
    }

    async fn try_sweep(&self, chosen: impl Fn(&Volume) -> bool, deadline: &Deadline) -> Result<()> {
        let (client, node, id) = (&self.cluster.client, &self.qemu.node, self.qemu.id);
        let mut found = Vec::new();
        for storage in client.storages(node, None).await? {
            if storage.active && storage.allows("images") {
                found.extend(client.disks_of(node, &storage.storage, id).await?);
            }
        }
        found.retain(chosen);
        // In this order: a VM claims its ID before it allocates anything.
        if found.is_empty() || !client.is_id_free(id).await? {
            return Ok(());
        }
        for volume in found.iter().filter_map(|volume| volume.volid.parse::<VolumeId>().ok()) {
            // One try each: before another, the ID must be seen to be free again.
            self.cluster.try_delete_file(node, &volume, deadline).await?;
        }
        Ok(())
    }
}
