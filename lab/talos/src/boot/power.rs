//! A machine's power switch, and what can be done to it while it is off.

use anyhow::Result;

use super::sequence;
use crate::state::{Boot, SystemDisk};
use crate::{Hardware, Mode, Node};

impl Node {
    /// Boots the machine, unless it is on already.
    pub async fn power_on(&self) {
        let mut power = self.machine.power.lock().await;
        if self.mode() == Mode::Off {
            self.update(|state| state.boot.mode = Mode::Booting);
            let node = self.clone();
            *power = Some(self.site.tasks.spawn(async move {
                node.site.stopping.run_until_cancelled(sequence::run(&node)).await;
                node.update(|state| state.boot = Boot::default());
            }));
        }
    }

    /// Cuts the power without warning. The disks keep what they hold.
    pub async fn power_off(&self) {
        let mut power = self.machine.power.lock().await;
        if let Some(task) = power.take() {
            task.abort();
            task.await.ok();
        }
        self.update(|state| state.boot = Boot::default());
    }

    /// Makes the disks as they were when new, unknown to the cluster, and boots the machine.
    pub async fn wipe(&self) -> Result<()> {
        self.power_off().await;
        self.erase("")?;
        self.update(|state| state.disk = SystemDisk::as_delivered(&state.hardware));
        self.power_on().await;
        Ok(())
    }

    /// Powers the machine off and changes its parts. Talos is lost if its disk is taken out.
    pub async fn refit(&self, hardware: Hardware) -> Result<()> {
        self.site.admit(&hardware)?;
        self.power_off().await;
        let installation = self.read(|state| state.disk.installation.clone());
        if installation.is_some_and(|installed| {
            !hardware.is_container()
                && installed.device.is_none_or(|path| hardware.disk(&path).is_none())
        }) {
            self.erase("")?;
            self.update(|state| state.disk = SystemDisk::as_delivered(&hardware));
        }
        self.update(|state| (state.addresses, state.hardware) = (vec![hardware.address], hardware));
        Ok(())
    }
}
