//! The ISOs of a VM that someone else has deleted. Proxmox leaves them, with the secrets on them.

use std::time::Duration;

use slipway_api::{Error, Result};
use slipway_proxmox::VolumeId;

use super::iso::{SEEDS, delete_seeds, seeds_of};
use crate::caller::{VmCaller, VmWarning};
use crate::cluster::ProxmoxCluster;
use crate::config::Drive;
use crate::machine::Machine;
use crate::model::VmRecord;

/// The ISO's node may be gone with the VM, and must not keep the VM from being made again.
const LOOK_LIMIT: Duration = Duration::from_secs(8);

impl ProxmoxCluster {
    /// Whether the VM, which is gone, has left an ISO. One that cannot be looked for is a warning.
    pub async fn has_leftover_seed(
        &self,
        record: &VmRecord,
        caller: &dyn VmCaller,
    ) -> Result<bool> {
        let (deadline, mut left) = (caller.deadline(LOOK_LIMIT), Vec::new());
        for (node, file) in self.unused_seeds(record, caller).await? {
            let iso: VolumeId = file.parse().map_err(Error::refused)?;
            let look = deadline.race("its storage", self.client.find_file(&node, &iso)).await;
            match look.unwrap_or_else(|late| Err(late.into())) {
                Ok(found) => left.extend(found.map(|_| (node, file))),
                Err(cause) => {
                    let cause = cause.context(format!(
                        "{} no longer exists, and the provider could not check for its \
                         cloud-init ISO. If the ISO is still on {node}, delete it yourself. The \
                         check failed with",
                        record.label()
                    ));
                    caller.warn(VmWarning::SeedLeftOver { iso, cause });
                }
            }
        }
        if !left.is_empty() {
            SEEDS.set(caller, &left);
        }
        Ok(!left.is_empty())
    }

    /// Touches no VM, whichever has the ID by now.
    pub async fn delete_leftover_seeds(
        &self,
        record: &VmRecord,
        limit: Duration,
        caller: &dyn VmCaller,
    ) -> Result<()> {
        let deadline = caller.deadline(limit);
        let retry = slipway_proxmox::retry(&deadline, format!("the ISO of {}", record.label()));
        let seeds = retry.run(|| self.unused_seeds(record, caller)).await?;
        delete_seeds(seeds, &[], self, caller, &deadline).await
    }

    /// A VM that was restored under the same ID could not start without the ISO in its drive.
    async fn unused_seeds(
        &self,
        record: &VmRecord,
        caller: &dyn VmCaller,
    ) -> Result<Vec<(String, String)>> {
        let mut seeds = seeds_of(record, caller);
        if !seeds.is_empty()
            && let Some((_, seen)) = Machine::find(self, caller, record.identity.id).await?
            && let Some((_, drive)) = Drive::with_cloud_init_data(&seen.config)
        {
            seeds.retain(|(_, file)| *file != drive.volume.to_string());
        }
        Ok(seeds)
    }
}
