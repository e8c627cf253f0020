//! Reboot groups: VMs that restart one at a time.

use std::time::Duration;

use slipway_api::{Error, Result};

use super::owed::START_OWED;
use crate::caller::Note;
use crate::cluster::{Lock, RestartingVm};
use crate::config::system_uuid;
use crate::machine::Machine;
use crate::model::VmSpec;

/// The VM that this one's restart was put off for.
const MISSING_MEMBER: Note<RestartingVm> = Note::named("missing_member");

/// A VM's time down, with its group's lock. Unless it ends well, the rest of the group stays up.
pub(crate) struct Downtime(Option<Lock<Option<RestartingVm>>>);

impl Machine<'_> {
    pub async fn go_down_for_restart(&mut self, spec: &VmSpec) -> Result<Downtime> {
        let lock = match &spec.restart.group {
            Some(group) => Some(self.lock_group(spec, group).await?),
            None => None,
        };
        MISSING_MEMBER.clear(self.caller);
        tracing::info!("restarting {}", spec.label());
        START_OWED.set(self.caller, &true);
        self.shut_down(spec.timeouts.shut_down).await?;
        Ok(Downtime(lock))
    }

    pub async fn end_downtime(&mut self, spec: &VmSpec, downtime: Downtime) -> Result<()> {
        if let Downtime(Some(mut lock)) = downtime
            && let Some(member) = lock.as_ref()
        {
            self.wait_until_back(member, &self.caller.deadline(spec.timeouts.come_back)).await?;
            *lock = None;
        }
        Ok(())
    }

    async fn lock_group(&self, spec: &VmSpec, group: &str) -> Result<Lock<Option<RestartingVm>>> {
        // Before queueing: this apply may be the one that repairs that VM, which needs the lock too.
        if let Some(member) = MISSING_MEMBER.get(self.caller)
            && let Some((mut other, seen)) =
                Machine::find(self.cluster, self.caller, member.id).await?
            && system_uuid(&seen.config).map(|uuid| uuid.to_string()) == member.uuid
        {
            other.wait_until_back(&member, &self.caller.deadline(spec.timeouts.come_back)).await?;
        }
        // Each VM ahead has a deadline of its own, so the queue needs none.
        let queue = self.cluster.reboot_groups.take(group.to_owned());
        let unlimited = self.caller.deadline(Duration::MAX);
        let mut lock = unlimited.race("the lock of its reboot group", queue).await?;
        if let Some(other) = lock.as_ref() {
            MISSING_MEMBER.set(self.caller, other);
            return Err(Error::refused(format!(
                "it was not restarted, because {} of reboot group {group:?} did not come back. \
                 The next apply restarts it, once that VM answers or is gone",
                other.label
            )));
        }
        *lock = Some(RestartingVm {
            label: spec.label(),
            id: self.qemu.id,
            uuid: spec.uuid.map(|uuid| uuid.to_string()),
            ready_port: spec.restart.ready_port,
        });
        Ok(lock)
    }
}
