//! Reboot groups: VMs that restart one at a time, and only while the others are up.

use std::collections::BTreeMap;
use std::time::Duration;

use slipway_api::{Error, Result};

use super::owed::START_OWED;
use crate::cluster::Lock;
use crate::machine::Machine;
use crate::model::VmSpec;

/// How long another member may stay stopped: this apply may be about to start or destroy it.
const STOPPED_LIMIT: Duration = Duration::from_secs(15);
/// How long one that runs may stay silent: it may be booting.
const SILENT_LIMIT: Duration = Duration::from_secs(120);

/// A VM's time down, with its group's lock. Unless it ends well, the rest of the group stays up.
pub(crate) struct Downtime(Option<Lock<Option<String>>>);

impl Machine<'_> {
    pub async fn go_down_for_restart(&mut self, spec: &VmSpec) -> Result<Downtime> {
        let lock = match &spec.restart.group {
            Some(group) => Some(self.lock_group(spec, group).await?),
            None => None,
        };
        self.require_quorum(&self.caller.deadline(spec.timeouts.configure)).await?;
        tracing::info!("restarting {}", spec.label());
        START_OWED.set(self.caller, &true);
        self.shut_down(spec.timeouts.shut_down).await?;
        Ok(Downtime(lock))
    }

    pub async fn end_downtime(&mut self, spec: &VmSpec, downtime: Downtime) -> Result<()> {
        if let Downtime(Some(mut lock)) = downtime {
            self.wait_until_back(spec).await?;
            *lock = None;
        }
        Ok(())
    }

    /// Returns the lock once every other member has been seen up under it.
    async fn lock_group(&self, spec: &VmSpec, group: &str) -> Result<Lock<Option<String>>> {
        // Each VM ahead has a deadline of its own, and so has each that is down.
        let unlimited = self.caller.deadline(Duration::MAX);
        let mut wait =
            unlimited.waiting_for(format!("the other VMs of reboot group {group:?} to be up"));
        let mut deadlines = BTreeMap::new();
        loop {
            let mut lock = wait.race(self.cluster.reboot_groups.take(group.to_owned())).await?;
            if let Some(other) = lock.as_ref() {
                return Err(Error::refused(format!(
                    "the VM was not restarted, because {other} of reboot group {group:?} did \
                     not come back after its own restart. Repair or remove that VM, and apply \
                     again to restart this one"
                )));
            }
            let deadline = self.caller.deadline(spec.timeouts.configure);
            let Some(down) = wait.race(self.first_down_in(group, &deadline)).await?? else {
                *lock = Some(spec.label());
                return Ok(lock);
            };
            // This apply may be the one that repairs that VM, which needs the lock too.
            drop(lock);
            if !(down.is_stopped() && self.cluster.activity.is_busy_with(down.id)) {
                let limit = if down.is_stopped() { STOPPED_LIMIT } else { SILENT_LIMIT };
                let deadline = (deadlines.entry((down.id, down.is_stopped())))
                    .or_insert_with(|| self.caller.deadline(limit.min(spec.timeouts.come_back)));
                if deadline.remaining().is_zero() {
                    return Err(down.refusal(group));
                }
            }
            wait.pause(&down).await?;
        }
    }
}
