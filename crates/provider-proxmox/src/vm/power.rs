//! Starting, stopping and restarting, and taking turns at it.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use slipway_api::{Error, Kind, Result};
use slipway_plugin::Diagnostic;
use slipway_wait::Deadline;

use super::Vm;
use super::group::Downtime;
use super::machine::Machine;

/// In private state: an [`Owed`].
pub const RESTART_OWED: &str = "restart_owed";
/// In private state: we stopped the VM to restart it, and have not seen it run since.
pub const START_OWED: &str = "start_owed";
/// What the server gets, beyond the guest's grace, to cut the power.
const STOP_MARGIN: u64 = 60;

/// What was written to a running VM and may not have reached the guest.
#[derive(Default, Serialize, Deserialize)]
pub struct Owed {
    pub keys: BTreeSet<String>,
    /// Cloud-init data changed, which the server does not count as pending.
    pub regardless: bool,
}

impl Owed {
    pub fn is_due<'a>(&self, mut pending: impl Iterator<Item = &'a String>) -> bool {
        self.regardless || pending.any(|key| self.keys.contains(key))
    }
}

impl Machine<'_> {
    /// Brings the VM to its wanted power state, restarting it if a change is waiting for that.
    pub async fn settle(&mut self, wanted: &Vm, mut downtime: Option<Downtime>) -> Result<()> {
        let deadline = self.deadline(wanted.timeout_create);
        let owed: Owed = self.cx.recall(RESTART_OWED).unwrap_or_default();
        if wanted.is_template() {
            self.become_template(&deadline).await?;
        }
        if wanted.should_run() {
            let is_due = self.is_running(&deadline).await?
                && (owed.regardless || !owed.keys.is_empty())
                && owed.is_due(self.seen(&deadline).await?.pending.iter());
            if is_due && wanted.reboot_after_update {
                downtime = Some(self.go_down_in_turn(wanted).await?);
            } else if is_due {
                let detail = "`reboot_after_update` is off. Stop and start it through Proxmox; a \
                              reboot from inside the guest is not enough.";
                self.cx.report(Diagnostic::warning(
                    format!("{} needs a restart", wanted.label()),
                    detail,
                ));
            }
            self.start(wanted).await?;
        }
        self.cx.remember(RESTART_OWED, &Owed::default());
        self.cx.remember(START_OWED, &None::<bool>);
        match downtime {
            Some(downtime) => self.end_downtime(wanted, downtime).await,
            None => Ok(()),
        }
    }

    pub async fn start(&mut self, vm: &Vm) -> Result<()> {
        let deadline = self.deadline(vm.timeout_start_vm);
        if self.is_running(&deadline).await? {
            return Ok(());
        }
        let start = || async {
            match async { self.qemu.start().await?.finish(&deadline).await }.await {
                Err(error) if slipway_proxmox::VmCondition::Running.caused(&error) => Ok(()),
                started => started,
            }
        };
        self.retry(&deadline, "start").run(start).await?;
        self.is_booting = true;
        self.reach(true, &deadline).await
    }

    pub async fn shut_down(&mut self, vm: &Vm) -> Result<()> {
        self.power_off(Some(vm.timeout_shutdown_vm), vm).await
    }

    /// Gives the guest `grace` seconds, or with `None` cuts the power at once.
    pub async fn power_off(&mut self, grace: Option<u64>, vm: &Vm) -> Result<()> {
        let deadline =
            self.deadline(grace.map_or(vm.timeout_stop_vm, |s| s.saturating_add(STOP_MARGIN)));
        let stop = || async {
            let task = match grace {
                Some(seconds) => self.qemu.shut_down(Duration::from_secs(seconds)).await?,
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

    async fn become_template(&mut self, deadline: &Deadline) -> Result<()> {
        let mut retry = self.retry(deadline, "become a template");
        while self.seen(deadline).await?.config.get("template") != Some("1") {
            self.snapshot = None;
            match async { self.qemu.make_template().await?.finish(deadline).await }.await {
                Ok(()) => break,
                Err(error) => retry.after(error).await?,
            }
        }
        Ok(())
    }
}
