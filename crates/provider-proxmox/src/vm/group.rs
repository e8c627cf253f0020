//! Reboot groups: VMs that restart one at a time.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use slipway_api::Result;

use super::Vm;
use super::devices::system::system_uuid;
use super::machine::{Machine, refusal};
use super::text::given;
use crate::shared::Turn;

/// In private state: the [`Member`] that this VM's restart was put off for.
const MISSING_MEMBER: &str = "missing_member";

/// A VM that went down, and how to tell that it is back.
#[derive(Clone, Serialize, Deserialize)]
pub struct Member {
    pub label: String,
    id: u32,
    uuid: Option<String>,
    pub ready_port: Option<u32>,
}

/// A VM's turn to be down. Unless it ends well, the rest of its group stays up.
pub struct Downtime(Option<Turn<Option<Member>>>);

impl Machine<'_> {
    pub async fn go_down_in_turn(&mut self, vm: &Vm) -> Result<Downtime> {
        let turn = match given(&vm.reboot_group) {
            Some(group) => Some(self.take_turn(vm, group).await?),
            None => None,
        };
        self.cx.remember(MISSING_MEMBER, &None::<Member>);
        tracing::info!("restarting {}", vm.label());
        self.cx.remember(super::power::START_OWED, &true);
        self.shut_down(vm).await?;
        Ok(Downtime(turn))
    }

    pub async fn end_downtime(&mut self, vm: &Vm, downtime: Downtime) -> Result<()> {
        if let Downtime(Some(mut turn)) = downtime
            && let Some(member) = turn.as_ref()
        {
            self.wait_until_back(member, &self.deadline(vm.timeout_reboot)).await?;
            *turn = None;
        }
        Ok(())
    }

    async fn take_turn(&self, vm: &Vm, group: &str) -> Result<Turn<Option<Member>>> {
        // Before queueing: this apply may be the one that mends that VM, and it needs a turn too.
        if let Some(member) = self.cx.recall::<Member>(MISSING_MEMBER)
            && let Some((mut other, seen)) = Machine::find(self.proxmox, self.cx, member.id).await?
            && system_uuid(&seen.config).map(|uuid| uuid.to_string()) == member.uuid
        {
            other.wait_until_back(&member, &self.deadline(vm.timeout_reboot)).await?;
        }
        // Each VM ahead has a deadline of its own, so the queue needs none.
        let queue = self.proxmox.reboot_groups.take(group.to_owned());
        let mut turn = self.cx.deadline(Duration::MAX).race("its turn to restart", queue).await?;
        if let Some(other) = turn.as_ref() {
            self.cx.remember(MISSING_MEMBER, other);
            return Err(refusal(format!(
                "it was not restarted, because {} of reboot group {group:?} did not come back. \
                 The next apply restarts it, once that VM answers or is gone",
                other.label
            )));
        }
        *turn = Some(Member {
            label: vm.label(),
            id: self.qemu.id,
            uuid: vm.uuid.map(|uuid| uuid.to_string()),
            ready_port: vm.reboot_ready_port,
        });
        Ok(turn)
    }
}
