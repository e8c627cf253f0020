//! One VM on the server: where it is, what was last seen of it, and the simplest writes to it.

use std::time::Duration;

use slipway_api::{Error, Kind, Result, Retry};
use slipway_proxmox::{Config, Guest, Params, Qemu, Snapshot};
use slipway_wait::Deadline;

use crate::caller::VmCaller;
use crate::cluster::{ProxmoxCluster, Risk, Room};
use crate::config::{Drive, boot_order, set_boot_order};

pub(crate) struct Machine<'a> {
    pub cluster: &'a ProxmoxCluster,
    pub caller: &'a dyn VmCaller,
    pub qemu: Qemu<'a>,
    /// Its entry in the cluster's listing, or an empty one.
    pub listed: Guest,
    /// `None` after a write, until it is read again.
    pub snapshot: Option<Snapshot>,
    pub running: Option<bool>,
    /// We have just started it.
    pub is_booting: bool,
    /// It lacked the tag of its reboot group when this operation began.
    pub is_new_to_group: bool,
    /// The plan said that this change may restart it.
    pub is_restart_announced: bool,
}

impl<'a> Machine<'a> {
    pub fn at(cluster: &'a ProxmoxCluster, caller: &'a dyn VmCaller, node: &str, id: u32) -> Self {
        let qemu = cluster.client.qemu(node, id);
        Self {
            cluster,
            caller,
            qemu,
            listed: Guest::default(),
            snapshot: None,
            running: None,
            is_booting: false,
            is_new_to_group: false,
            is_restart_announced: false,
        }
    }

    /// Finds a VM by its ID alone, wherever it has moved. `None` is proof that there is none.
    pub async fn find(
        cluster: &'a ProxmoxCluster,
        caller: &'a dyn VmCaller,
        id: u32,
    ) -> Result<Option<(Self, Snapshot)>> {
        cluster.account_for(id);
        let mut has_moved = false;
        for is_second_look in [false, true] {
            let listing = cluster.listing(is_second_look).await?;
            if let Some(listed) = listing.guests.iter().find(|guest| guest.vmid == id) {
                if !listed.is_vm() {
                    return Ok(None);
                }
                let machine = Self::at(cluster, caller, &listed.node, id);
                match machine.qemu.snapshot().await {
                    Ok(seen) => {
                        let (listed, snapshot) = (listed.clone(), Some(seen.clone()));
                        return Ok(Some((Self { listed, snapshot, ..machine }, seen)));
                    }
                    Err(error) if error.kind == Kind::Missing => has_moved = is_second_look,
                    // A VM's permissions go with it, so a deleted one can answer as forbidden.
                    Err(error) if error.kind == Kind::Denied && !is_second_look => {}
                    Err(error) => return Err(error),
                }
            }
            if cluster.client.is_id_free(id).await? {
                return Ok(None);
            }
        }
        if has_moved {
            return Err(Error::new(Kind::Stale, format!("VM {id} is moving to another node")));
        }
        let message = format!(
            "VM {id} exists, but Proxmox does not list it, because the privilege VM.Audit on \
             /vms/{id} is missing"
        );
        Err(Error::new(Kind::Denied, message))
    }

    pub fn retry(&self, deadline: &Deadline, doing: &str) -> Retry {
        slipway_proxmox::retry(deadline, format!("VM {} to {doing}", self.qemu.id))
    }

    /// The config, read again only if something was written since.
    pub async fn seen(&mut self, deadline: &Deadline) -> Result<Snapshot> {
        let snapshot = match self.snapshot.take() {
            Some(snapshot) => snapshot,
            None => self.retry(deadline, "answer").run(|| self.qemu.snapshot()).await?,
        };
        Ok(self.snapshot.insert(snapshot).clone())
    }

    pub async fn is_running(&mut self, deadline: &Deadline) -> Result<bool> {
        let running = match self.running {
            Some(running) => running,
            None => self.retry(deadline, "answer").run(|| self.qemu.is_running()).await?,
        };
        Ok(*self.running.insert(running))
    }

    /// Each job ahead has a deadline of its own, so the queue has none.
    pub async fn room_on(&self, storage: &str, risk: Risk) -> Result<Room> {
        self.cluster
            .room_on(&self.qemu.node, storage, risk, &self.caller.deadline(Duration::MAX))
            .await
    }

    /// Writes keys that allocate nothing, which is safe to repeat without a look.
    pub async fn set(&mut self, params: Params, deadline: &Deadline) -> Result<()> {
        self.snapshot = None;
        let unseen = Default::default();
        let write =
            || async { self.qemu.configure(&unseen, params.clone()).await?.finish(deadline).await };
        self.retry(deadline, "accept its new config").run(write).await
    }

    /// The server appends any CD-ROM that is written to the boot order, even to one just sent.
    pub async fn restore_boot_order<'k>(
        &mut self,
        wanted: &Config,
        mut written: impl Iterator<Item = &'k str>,
        deadline: &Deadline,
    ) -> Result<()> {
        let is_cdrom = |key| {
            Drive::at(wanted, key).is_some_and(|drive| drive.is_cdrom && !drive.is_cloud_init())
        };
        if !wanted.has("boot") || !written.any(is_cdrom) {
            return Ok(());
        }
        let config = self.seen(deadline).await?.config;
        if config.properties("boot") == wanted.properties("boot") {
            return Ok(());
        }
        // Only a VM's first order may name a device that it lacks.
        let (mut restored, mut order) = (config.clone(), boot_order(wanted));
        order.retain(|slot| config.has(slot));
        restored.set("boot", wanted.get("boot").unwrap_or_default());
        set_boot_order(&mut restored, &order);
        if restored == config {
            return Ok(());
        }
        self.set(config.changes_to(&restored), deadline).await
    }
}
