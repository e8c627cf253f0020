//! The last step of a create or a change.

use slipway_api::Result;
use slipway_wait::Deadline;

use super::owed::{Owed, RESTART_OWED, START_OWED};
use super::reboot_group::Downtime;
use crate::caller::VmWarning;
use crate::config::is_template;
use crate::machine::Machine;
use crate::model::{PowerState, VmSpec};

impl Machine<'_> {
    /// Brings the VM to its wanted power state, restarting it if a change is waiting for that.
    pub async fn settle(&mut self, spec: &VmSpec, mut downtime: Option<Downtime>) -> Result<()> {
        let deadline = self.caller.deadline(spec.timeouts.configure);
        let owed = RESTART_OWED.get(self.caller).unwrap_or_default();
        if spec.power == PowerState::Template {
            self.become_template(&deadline).await?;
        }
        if spec.should_run() {
            let is_due = self.is_running(&deadline).await?
                && (owed.regardless || !owed.keys.is_empty())
                && owed.is_due(self.seen(&deadline).await?.pending.iter());
            if is_due && spec.restart.is_allowed {
                downtime = Some(self.go_down_for_restart(spec).await?);
            } else if is_due {
                self.caller.warn(VmWarning::NeedsRestart { label: spec.label() });
            }
            self.start(spec.timeouts.start).await?;
        }
        RESTART_OWED.set(self.caller, &Owed::default());
        START_OWED.clear(self.caller);
        match downtime {
            Some(downtime) => self.end_downtime(spec, downtime).await,
            None => Ok(()),
        }
    }

    async fn become_template(&mut self, deadline: &Deadline) -> Result<()> {
        let mut retry = self.retry(deadline, "become a template");
        while !is_template(&self.seen(deadline).await?.config) {
            self.snapshot = None;
            match async { self.qemu.make_template().await?.finish(deadline).await }.await {
                Ok(()) => break,
                Err(error) => retry.after(error).await?,
            }
        }
        Ok(())
    }
}
