//! Without quorum a VM can be stopped, but neither changed nor started again.

use slipway_api::Result;
use slipway_proxmox::{Params, lacks_quorum};
use slipway_wait::Deadline;

use crate::machine::Machine;

impl Machine<'_> {
    /// Comes before a stop. Only `Sys.Audit` may ask for the quorum, and counting nodes misses a
    /// QDevice. So when enough nodes are down, a write that changes nothing is the test.
    pub async fn require_quorum(&mut self, deadline: &Deadline) -> Result<()> {
        if !self.cluster.listing(false).await?.may_lack_quorum() {
            return Ok(());
        }
        let seen = self.seen(deadline).await?;
        let is_settled = |key: &&str| seen.live.has(key) && !seen.pending.contains(*key);
        let Some(key) = ["name", "smbios1", "vmgenid"].into_iter().find(is_settled) else {
            return Ok(());
        };
        match self.set(Params::new().with("revert", key), deadline).await {
            Err(error) if lacks_quorum(&error) => Err(error),
            _ => Ok(()),
        }
    }
}
