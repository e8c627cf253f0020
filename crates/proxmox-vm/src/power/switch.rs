//! Powers a VM on or off, and waits until it has followed.

use std::time::Duration;

use slipway_api::{Error, Kind, Result};
use slipway_proxmox::VmCondition;
use slipway_wait::Deadline;

use crate::machine::Machine;

/// What the server gets, beyond the guest's grace, to cut the power.
const STOP_MARGIN: Duration = Duration::from_secs(60);

impl Machine<'_> {
    pub async fn start(&mut self, limit: Duration) -> Result<()> {
        let deadline = self.caller.deadline(limit);
        if self.is_running(&deadline).await? {
            return Ok(());
        }
        let start = || async {
            match async { self.qemu.start().await?.finish(&deadline).await }.await {
                Err(error) if VmCondition::Running.caused(&error) => Ok(()),
                started => started,
            }
        };
        self.retry(&deadline, "start").run(start).await?;
        self.is_booting = true;
        self.reach(true, &deadline).await
    }

    /// Cuts the power if the guest has not shut down after `grace`.
    pub async fn shut_down(&mut self, grace: Duration) -> Result<()> {
        self.power_off(Some(grace), grace.saturating_add(STOP_MARGIN)).await
    }

    pub async fn cut_power(&mut self, limit: Duration) -> Result<()> {
        self.power_off(None, limit).await
    }

    async fn power_off(&mut self, grace: Option<Duration>, limit: Duration) -> Result<()> {
        let deadline = self.caller.deadline(limit);
        let stop = || async {
            let task = match grace {
                Some(grace) => self.qemu.shut_down(grace).await?,
                None => self.qemu.stop().await?,
            };
            task.finish(&deadline).await
        };
        self.retry(&deadline, "stop").run(stop).await?;
        self.reach(false, &deadline).await
    }

    /// Under HA a task only files a request, and the VM follows later.
    async fn reach(&mut self, running: bool, deadline: &Deadline) -> Result<()> {
        if self.listed.hastate.is_some() {
            let look = || async {
                let has_followed = self.qemu.is_running().await? == running;
                has_followed
                    .then_some(())
                    .ok_or_else(|| Error::new(Kind::Busy, "HA has not acted yet"))
            };
            self.retry(deadline, if running { "start" } else { "stop" }).run(look).await?;
        }
        (self.running, self.snapshot) = (Some(running), None);
        Ok(())
    }
}
