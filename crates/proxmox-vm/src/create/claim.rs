//! Takes an ID and fills it, exactly once, whatever happens to the replies.

use std::time::{Duration, SystemTime};

use slipway_api::{Error, Kind, Result};
use slipway_proxmox::{Guest, Params, VmCondition, Volume, lost_its_worker};
use slipway_wait::Deadline;
use uuid::Uuid;

use crate::caller::{VmCaller, VmCheckpoint, VmWarning};
use crate::cluster::{ProxmoxCluster, Risk};
use crate::machine::Machine;
use crate::model::{VmIdentity, VmSpec};
use crate::ownership::{Owner, owner};

/// The call that creates or clones.
pub(super) struct Claim {
    pub source: Option<Guest>,
    /// With `name`, what tells the new VM from another's.
    pub uuid: Option<Uuid>,
    pub name: Option<String>,
    pub params: Params,
    /// The storage whose lock it needs first, if we know.
    pub storage: Option<String>,
    /// How often a failure that we do not know to be transient is tried.
    pub tries: u32,
    pub risk: Risk,
}

impl Claim {
    pub async fn make<'a>(
        mut self,
        spec: &VmSpec,
        cluster: &'a ProxmoxCluster,
        caller: &'a dyn VmCaller,
    ) -> Result<Machine<'a>> {
        let workplace = self.source.as_ref().map_or(&spec.node, |source| &source.node).clone();
        let storage = self.storage.clone().unwrap_or_default();
        // Each job ahead has a deadline of its own, so the queue has none.
        let unlimited = caller.deadline(Duration::MAX);
        let _room = cluster.room_on(&workplace, &storage, self.risk, &unlimited).await?;
        let limit =
            if self.source.is_some() { spec.timeouts.clone } else { spec.timeouts.configure };
        let deadline = &caller.deadline(limit);
        let began = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();

        let mut id = cluster.take_id(spec.id, deadline).await?;

        let mut retry = slipway_proxmox::retry(deadline, format!("{} to be created", spec.label()));
        // An earlier try may have worked, and may even still be running.
        let mut in_doubt = false;
        let mut retry_lock = None;
        let mut was_blocked = false;
        loop {
            if deadline.is_cancelled() && !in_doubt {
                caller.checkpoint(VmCheckpoint::NothingCreated);
                return Err(Error::new(Kind::Cancelled, "interrupted before the VM was created"));
            }
            let marked = VmIdentity { id, uuid: self.uuid, name: self.name.clone() };
            caller.checkpoint(VmCheckpoint::Claimed(&marked));
            let mut machine = Machine::at(cluster, caller, &spec.node, id);
            let error = match self.send(&mut machine, &storage, deadline).await {
                Ok(()) => return Ok(machine),
                Err(error) => error,
            };
            in_doubt |= matches!(error.kind, Kind::Uncertain | Kind::TimedOut | Kind::Cancelled);
            if !in_doubt {
                caller.checkpoint(VmCheckpoint::NothingCreated);
            } else if error.kind != Kind::Cancelled {
                match self.holder(&mut machine, &marked, deadline).await? {
                    Some(Owner::Us) => return Ok(machine),
                    Some(_) => in_doubt = false,
                    None => {}
                }
            }

            // The handler of a create has taken the ID by then, and only its task would free it.
            if self.source.is_none() && lost_its_worker(&error) && !in_doubt {
                let stub = VmWarning::LockedStub { id, node: workplace.clone() };
                if spec.id.is_some() {
                    let why = format!("{error}. {}", stub.detail());
                    return Err(error.with_kind(Kind::Refused).with_message(why));
                }
                caller.warn(stub);
                retry.after(error).await?;
                id = cluster.take_id_after_collision(deadline).await?;
                continue;
            }

            // A try that fails may be unable to free what it has allocated, which is then in the way.
            let is_blocked = error.kind == Kind::Exists && cluster.client.is_id_free(id).await?;
            if is_blocked || matches!(error.kind, Kind::Busy | Kind::Uncertain) {
                // Some storages count a write as creation, so the time alone proves too little.
                let is_leftover = |volume: &Volume| {
                    let is_named = |kind| volume.volid.contains(&format!("vm-{id}-{kind}"));
                    is_named("cloudinit")
                        || (is_named("disk-")
                            && volume.ctime >= began
                            && spec.deletes_unreferenced_disks)
                };
                Machine::at(cluster, caller, &workplace, id).sweep(is_leftover, deadline).await;
            }

            // Trying the same ID again is safe: at most one of the tries can get it.
            match error.kind {
                Kind::Exists if is_blocked && !std::mem::replace(&mut was_blocked, true) => {}
                Kind::Exists if is_blocked => return Err(error.with_kind(Kind::Refused)),
                Kind::Exists if in_doubt => retry.after(error.with_kind(Kind::Busy)).await?,
                Kind::Exists if spec.id.is_some() => {
                    caller.checkpoint(VmCheckpoint::NothingCreated);
                    let why = format!("{error}. Choose another VM ID, or import that VM as `{id}`");
                    return Err(error.with_kind(Kind::Refused).with_message(why));
                }
                Kind::Exists => id = cluster.take_id_after_collision(deadline).await?,
                Kind::Refused if self.tries > 1 => self.tries -= 1,
                kind => {
                    // Those that lost a lock go on one at a time, so that they stop competing.
                    if kind == Kind::Busy && retry_lock.is_none() {
                        let queue = cluster.create_retries.take(format!("{workplace}/{storage}"));
                        retry_lock = Some(deadline.race("other VMs to be allocated", queue).await?);
                    }
                    retry.after(error).await?;
                }
            }
        }
    }

    /// A clone that cannot go straight to its node is made beside its source.
    async fn send(
        &self,
        machine: &mut Machine<'_>,
        storage: &str,
        deadline: &Deadline,
    ) -> Result<()> {
        let (cluster, qemu, params) = (machine.cluster, &mut machine.qemu, self.params.clone());
        let Some(source) = &self.source else {
            return qemu.create(params).await?.finish(deadline).await;
        };
        let original = cluster.client.qemu(&source.node, source.vmid);
        if qemu.node != source.node {
            let mut is_local =
                cluster.local_sources.take(format!("{}/{storage}", source.vmid)).await;
            if !*is_local {
                match original.clone_to(qemu.id, params.clone().with("target", &qemu.node)).await {
                    Err(error) if VmCondition::NotShared.caused(&error) => *is_local = true,
                    sent => {
                        drop(is_local);
                        return sent?.finish(deadline).await;
                    }
                }
            }
            qemu.node.clone_from(&source.node);
        }
        original.clone_to(qemu.id, params).await?.finish(deadline).await
    }

    /// Who holds the ID once whatever is happening to it has ended.
    async fn holder(
        &self,
        machine: &mut Machine<'_>,
        vm: &VmIdentity,
        deadline: &Deadline,
    ) -> Result<Option<Owner>> {
        let (cluster, caller, id) = (machine.cluster, machine.caller, machine.qemu.id);
        let mut retry = machine.retry(deadline, "appear after the request to create it");
        loop {
            let error = match Machine::find(cluster, caller, id).await {
                Ok(None) => return Ok(None),
                Ok(Some((found, snapshot))) => match (&snapshot.lock, owner(vm, &snapshot)) {
                    (Some(lock), Owner::Us | Owner::Unclear) => {
                        // Not in Proxmox's words, which would bring the advice to unlock it.
                        let message = format!("Proxmox is still working on the VM (lock: {lock})");
                        Error::new(Kind::Busy, message)
                    }
                    (_, owner) => {
                        *machine = found;
                        return Ok(Some(owner));
                    }
                },
                Err(error) => error,
            };
            retry.after(error).await?;
        }
    }
}
