//! One VM on the server: where it is, whether it is ours, and what was last seen of it.

use std::time::Duration;

use slipway_api::{Error, Kind, Result, Retry};
use slipway_plugin::Context;
use slipway_proxmox::{Guest, Qemu, Snapshot};
use slipway_wait::Deadline;
use uuid::Uuid;

use super::Vm;
use super::devices::system::system_uuid;
use crate::Proxmox;

/// The name that a clone bears until we know its UUID. It is kept in the state, since the CLI
/// withholds private state when it replaces a tainted resource.
pub fn new_mark() -> String {
    format!("slipway-{}", Uuid::new_v4().simple())
}

pub fn is_mark(name: &str) -> bool {
    name.strip_prefix("slipway-").is_some_and(|rest| Uuid::try_parse(rest).is_ok())
}

pub struct Machine<'a> {
    pub proxmox: &'a Proxmox,
    pub cx: &'a Context,
    pub qemu: Qemu<'a>,
    /// Its entry in the cluster's listing, or an empty one.
    pub listed: Guest,
    /// `None` after a write, until it is read again.
    pub snapshot: Option<Snapshot>,
    pub running: Option<bool>,
    /// We have just started it.
    pub is_booting: bool,
}

#[derive(PartialEq, Eq)]
pub enum Owner {
    Us,
    /// The ID was reused.
    Another,
    /// It is being made or destroyed, and shows no identity.
    Unclear,
}

pub fn owner(vm: &Vm, snapshot: &Snapshot) -> Owner {
    let mark = vm.name.as_deref().filter(|name| is_mark(name));
    let is_ours = match (vm.uuid, mark) {
        (Some(uuid), _) => system_uuid(&snapshot.config) == Some(*uuid),
        (None, Some(mark)) => snapshot.config.get("name") == Some(mark),
        // A peer's state, or a VM that has no UUID: there is only the ID to go by.
        (None, None) => true,
    };
    match is_ours {
        _ if snapshot.lock.is_some() && snapshot.config.keys().all(|key| key == "description") => {
            Owner::Unclear
        }
        true => Owner::Us,
        false => Owner::Another,
    }
}

impl<'a> Machine<'a> {
    pub fn at(proxmox: &'a Proxmox, cx: &'a Context, node: &str, id: u32) -> Self {
        let qemu = proxmox.client.qemu(node, id);
        Self {
            proxmox,
            cx,
            qemu,
            listed: Guest::default(),
            snapshot: None,
            running: None,
            is_booting: false,
        }
    }

    /// Finds a VM by its ID alone, wherever it has moved. `None` is proof that there is none.
    pub async fn find(
        proxmox: &'a Proxmox,
        cx: &'a Context,
        id: u32,
    ) -> Result<Option<(Self, Snapshot)>> {
        proxmox.strays.rule_out(id);
        let mut has_moved = false;
        for is_second_look in [false, true] {
            let listing = proxmox.listing.get(&proxmox.client, is_second_look).await?;
            if let Some(listed) = listing.guests.iter().find(|guest| guest.vmid == id) {
                if !listed.is_vm() {
                    return Ok(None);
                }
                let machine = Self::at(proxmox, cx, &listed.node, id);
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
            if proxmox.client.is_id_free(id).await? {
                return Ok(None);
            }
        }
        if has_moved {
            return Err(Error::new(Kind::Stale, format!("VM {id} is moving to another node")));
        }
        let message = format!(
            "VM {id} exists, but the server does not list it: VM.Audit on /vms/{id} is missing"
        );
        Err(Error::new(Kind::Denied, message))
    }

    pub fn deadline(&self, seconds: u64) -> Deadline {
        self.cx.deadline(Duration::from_secs(seconds))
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
}

pub fn refusal(why: impl Into<String>) -> Error {
    Error::refused(why.into())
}
