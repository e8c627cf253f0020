//! Moves a VM between resource pools.

use slipway_api::{Kind, Result};

use crate::machine::Machine;
use crate::model::{VmRecord, VmSpec};

impl Machine<'_> {
    pub(super) async fn join_pool(&mut self, spec: &VmSpec, record: &VmRecord) -> Result<()> {
        let (client, id) = (&self.cluster.client, self.qemu.id);
        let (pool, is_member) = match (spec.pool.as_deref(), record.pool.as_deref()) {
            (new, old) if new == old => return Ok(()),
            (Some(pool), _) => (pool, true),
            (None, old) => (old.unwrap_or_default(), false),
        };
        let deadline = self.caller.deadline(spec.timeouts.configure);
        let change = || async {
            let changed = match is_member {
                true => client.add_to_pool(pool, id).await,
                false => client.remove_from_pool(pool, id).await,
            };
            let Err(error) = changed else { return Ok(()) };
            // Either call fails when it has already been done.
            let listing = self.cluster.listing(true).await?;
            let is_in = listing
                .guests
                .iter()
                .any(|guest| guest.vmid == id && guest.pool.as_deref() == Some(pool));
            if is_in == is_member && error.kind != Kind::Denied { Ok(()) } else { Err(error) }
        };
        self.retry(&deadline, "move to its new resource pool").run(change).await
    }
}
