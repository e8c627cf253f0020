//! Brings a VM into being, exactly once, whatever happens to the replies.

use std::time::{Duration, SystemTime};

use slipway_api::{Error, Kind, Result};
use slipway_plugin::{Context, Model, Parsed};
use slipway_proxmox::{Config, Guest, Params, Volume};
use slipway_wait::Deadline;
use uuid::Uuid;

use super::devices::system::{set_system_uuid, system_uuid};
use super::devices::volume::Drive;
use super::machine::{Machine, Owner, new_mark, owner, refusal};
use super::text::given;
use super::translate::Edit;
use super::{Checkpoint, CloneSource, Vm};
use crate::Proxmox;
use crate::jobs::Risk;

pub async fn create(
    mut vm: Vm,
    proxmox: &Proxmox,
    cx: &Context,
    save: Checkpoint<'_>,
) -> Result<Vm> {
    let mut machine = match vm.clone.clone() {
        Some(source) => copy(&mut vm, &source, proxmox, cx, save).await?,
        None => blank(&mut vm, proxmox, cx, save).await?,
    };
    machine.settle(&vm, None).await?;
    if vm.reboot && vm.should_run() {
        machine.shut_down(&vm).await?;
        machine.start(&vm).await?;
    }
    machine.report(vm).await
}

async fn blank<'a>(
    vm: &mut Vm,
    proxmox: &'a Proxmox,
    cx: &'a Context,
    save: Checkpoint<'_>,
) -> Result<Machine<'a>> {
    let uuid = vm.smbios.as_ref().and_then(|smbios| smbios.uuid).unwrap_or(Parsed(Uuid::new_v4()));
    vm.uuid = Some(uuid);
    let boot_order = vm.default_boot_order();
    vm.boot_order.get_or_insert(boot_order);
    let Edit { mut after, steps, .. } = Edit::blank(vm).map_err(refusal)?;
    set_system_uuid(&mut after, *uuid);

    // Not `start=1`: with it, the task ends before the start does, and hides its failure.
    let params = Config::default().changes_to(&after).maybe("pool", given(&vm.pool_id));
    let order = Order { source: None, mark: None, params, tries: 1, risk: risk_of(&after) };
    let mut machine = order.place(vm, proxmox, cx, save).await?;
    machine.running = Some(false);
    machine.carry_out(vm, None, steps).await?;
    Ok(machine)
}

async fn copy<'a>(
    vm: &mut Vm,
    source: &CloneSource,
    proxmox: &'a Proxmox,
    cx: &'a Context,
    save: Checkpoint<'_>,
) -> Result<Machine<'a>> {
    let deadline = cx.deadline(Duration::from_secs(vm.timeout_clone));
    let original = proxmox.find_source(source, &vm.node_name, &deadline).await?;
    // A clone takes no UUID from us, so until we have read its own, a name marks it as ours.
    let mark = new_mark();
    let params = Params::new()
        .with("name", &mark)
        .flag("full", source.full)
        .maybe("storage", Some(&source.datastore_id).filter(|storage| !storage.is_empty()))
        .maybe("pool", given(&vm.pool_id));
    if vm.name.is_none() {
        // Not from the listing, whose names are seconds old, and "VM 100" where there is none.
        let mut original = Machine::at(proxmox, cx, &original.node, original.vmid);
        let config = original.seen(&deadline).await?.config;
        let name = config.get("name").map_or(original.qemu.id.to_string(), str::to_owned);
        vm.name = Some(format!("Copy-of-VM-{name}"));
    }

    let order = Order {
        source: Some(original),
        mark: Some(mark),
        params,
        tries: source.retries,
        risk: Risk::Leak,
    };
    let mut machine = order.place(vm, proxmox, cx, save).await?;
    machine.running = Some(false);
    if machine.qemu.node != vm.node_name {
        machine.migrate(vm, &Default::default()).await?;
    }
    let config = machine.seen(&machine.deadline(vm.timeout_create)).await?.config;
    vm.uuid = system_uuid(&config).map(Parsed);
    save(vm);

    let is_taken = |slot: &str| Drive::at(&config, slot).is_some_and(|drive| !drive.is_cdrom);
    if let Some(disk) =
        vm.disk.iter().find(|disk| disk.image().is_some() && is_taken(&disk.interface))
    {
        return Err(refusal(format!(
            "the source has a disk on {}, so no image can go there",
            disk.interface
        )));
    }
    let steps = machine.configure(vm, None).await?;
    if let Some(uuid) = vm.smbios.as_ref().and_then(|smbios| smbios.uuid) {
        vm.uuid = Some(uuid);
        save(vm);
    }
    machine.carry_out(vm, None, steps).await?;
    Ok(machine)
}

/// The call that claims an ID and fills it.
struct Order {
    source: Option<Guest>,
    mark: Option<String>,
    params: Params,
    /// How often a failure that we do not know to be passing is tried.
    tries: u32,
    risk: Risk,
}

impl Order {
    async fn place<'a>(
        mut self,
        vm: &mut Vm,
        proxmox: &'a Proxmox,
        cx: &'a Context,
        save: Checkpoint<'_>,
    ) -> Result<Machine<'a>> {
        let workplace = self.source.as_ref().map_or(&vm.node_name, |source| &source.node).clone();
        let storage = first_storage(vm);
        let _room = proxmox.room_on(&workplace, &storage, self.risk, cx).await?;
        let limit = if self.source.is_some() { vm.timeout_clone } else { vm.timeout_create };
        let deadline = &cx.deadline(Duration::from_secs(limit));
        let began = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();

        let chosen = vm.vm_id;
        let mut id = proxmox.ids.take(chosen, proxmox, deadline).await?;

        let mut retry = slipway_proxmox::retry(deadline, format!("{} to be created", vm.label()));
        // An earlier try may have worked, and may even still be running.
        let mut in_doubt = false;
        let mut turn = None;
        let mut was_blocked = false;
        loop {
            if deadline.is_cancelled() && !in_doubt {
                cx.discard_checkpoint();
                return Err(Error::new(Kind::Cancelled, "interrupted before anything was made"));
            }
            (vm.vm_id, vm.id) = (Some(id), Some(id.to_string()));
            let marked = Vm { name: self.mark.clone().or(vm.name.clone()), ..vm.clone() };
            save(&marked);
            let mut machine = Machine::at(proxmox, cx, &vm.node_name, id);
            let error = match self.send(&mut machine, &storage, deadline).await {
                Ok(()) => return Ok(machine),
                Err(error) => error,
            };
            in_doubt |= matches!(error.kind, Kind::Uncertain | Kind::TimedOut | Kind::Cancelled);
            if !in_doubt {
                cx.discard_checkpoint();
            } else if error.kind != Kind::Cancelled {
                match self.outcome(&mut machine, &marked, deadline).await? {
                    Some(Owner::Us) => return Ok(machine),
                    Some(_) => in_doubt = false,
                    None => {}
                }
            }

            // A try that fails may be unable to free what it has allocated, which is then in the way.
            let is_blocked = error.kind == Kind::Exists && proxmox.client.is_id_free(id).await?;
            if is_blocked || matches!(error.kind, Kind::Busy | Kind::Uncertain) {
                // Some storages count a write as creation, so the time alone proves too little.
                let is_litter = |volume: &Volume| {
                    let is_named = |kind| volume.volid.contains(&format!("vm-{id}-{kind}"));
                    is_named("cloudinit")
                        || (is_named("disk-")
                            && volume.ctime >= began
                            && vm.delete_unreferenced_disks_on_destroy)
                };
                Machine::at(proxmox, cx, &workplace, id).sweep(is_litter, deadline).await;
            }

            // Trying the same ID again is safe: at most one of the tries can get it.
            match error.kind {
                Kind::Exists if is_blocked && !std::mem::replace(&mut was_blocked, true) => {}
                Kind::Exists if is_blocked => return Err(refusal(error.message)),
                Kind::Exists if in_doubt => retry.after(error.with_kind(Kind::Busy)).await?,
                Kind::Exists if chosen.is_some() => {
                    cx.discard_checkpoint();
                    return Err(refusal(format!(
                        "{error}. Choose another `vm_id`, or import that VM as `{id}`"
                    )));
                }
                Kind::Exists => id = proxmox.ids.take_after_collision(proxmox, deadline).await?,
                Kind::Refused if self.tries > 1 => self.tries -= 1,
                kind => {
                    // Those that lost a lock go on one at a time, so that they stop competing.
                    if kind == Kind::Busy && turn.is_none() {
                        let queue = proxmox.stragglers.take(format!("{workplace}/{storage}"));
                        turn = Some(deadline.race("other VMs to be allocated", queue).await?);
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
        let (proxmox, qemu, params) = (machine.proxmox, &mut machine.qemu, self.params.clone());
        let Some(source) = &self.source else {
            return qemu.create(params).await?.finish(deadline).await;
        };
        let original = proxmox.client.qemu(&source.node, source.vmid);
        if qemu.node != source.node {
            let mut is_local =
                proxmox.local_sources.take(format!("{}/{storage}", source.vmid)).await;
            if !*is_local {
                match original.clone_to(qemu.id, params.clone().with("target", &qemu.node)).await {
                    Err(error) if slipway_proxmox::VmCondition::NotShared.caused(&error) => {
                        *is_local = true
                    }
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
    async fn outcome(
        &self,
        machine: &mut Machine<'_>,
        vm: &Vm,
        deadline: &Deadline,
    ) -> Result<Option<Owner>> {
        let (proxmox, cx, id) = (machine.proxmox, machine.cx, machine.qemu.id);
        let mut retry = machine.retry(deadline, "show whether it was created");
        loop {
            let error = match Machine::find(proxmox, cx, id).await {
                Ok(None) => return Ok(None),
                Ok(Some((found, snapshot))) => match (&snapshot.lock, owner(vm, &snapshot)) {
                    (Some(lock), Owner::Us | Owner::Unclear) => {
                        Error::new(Kind::Busy, format!("locked ({lock})"))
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

fn risk_of(blank: &Config) -> Risk {
    let is_new =
        |slot: &&str| Drive::at(blank, slot).is_some_and(|it| !it.is_cdrom || it.is_cloud_init());
    let is_copied = |slot| blank.property(slot, "import-from").is_some();
    match blank.keys().filter(is_new).collect::<Vec<_>>()[..] {
        [] => Risk::Retry,
        [only] if !is_copied(only) => Risk::Retry,
        _ => Risk::Leak,
    }
}

fn first_storage(vm: &Vm) -> String {
    let of_clone = vm.clone.as_ref().map(|source| source.datastore_id.clone());
    let of_disk =
        || vm.disk.first().and_then(|disk| disk.or_defaults().datastore_id).map(|s| s.to_string());
    of_clone.or_else(of_disk).unwrap_or_default()
}

impl Proxmox {
    /// Looks again for a while: the listed names are up to ten seconds old, so a template made a
    /// moment ago has none, or the one that it had while it was being made.
    async fn find_source(
        &self,
        source: &CloneSource,
        near: &str,
        deadline: &Deadline,
    ) -> Result<Guest> {
        if let (Some(vmid), false) = (source.vm_id, source.node_name.is_empty()) {
            let listing = self.listing.get(&self.client, false).await.unwrap_or_default();
            let listed =
                listing.guests.iter().find(|guest| guest.vmid == vmid).cloned().unwrap_or_default();
            return Ok(Guest { vmid, node: source.node_name.clone(), ..listed });
        }
        let mut wait = deadline.within(Duration::from_secs(15)).waiting_for("the clone's source");
        let mut again = false;
        loop {
            let listing = slipway_proxmox::retry(deadline, "the list of VMs")
                .run(|| self.listing.get(&self.client, again))
                .await?;
            if let Some(found) = source.pick(&listing.guests, near).map_err(refusal)? {
                return Ok(found.clone());
            }
            if again && (source.name.is_none() || wait.pause("not listed").await.is_err()) {
                let named = source
                    .name
                    .clone()
                    .or(source.vm_id.map(|id| id.to_string()))
                    .unwrap_or_default();
                return Err(refusal(format!(
                    "there is no VM {named} to clone, or VM.Audit on it is missing"
                )));
            }
            again = true;
        }
    }
}

impl CloneSource {
    /// Among namesakes, a template wins over a VM, and then the one on the node `near`.
    pub(super) fn pick<'a>(
        &self,
        listing: &'a [Guest],
        near: &str,
    ) -> Result<Option<&'a Guest>, String> {
        let matches = |guest: &&Guest| match self.vm_id {
            Some(id) => guest.vmid == id,
            None => {
                guest.name == self.name
                    && (self.node_name.is_empty() || guest.node == self.node_name)
            }
        };
        let rank = |guest: &Guest| (guest.template, guest.node == near);
        let candidates: Vec<_> =
            listing.iter().filter(|guest| guest.is_vm()).filter(matches).collect();
        let best = candidates.iter().map(|guest| rank(guest)).max();
        match candidates.into_iter().filter(|guest| Some(rank(guest)) == best).collect::<Vec<_>>()[..]
        {
            [one, other, ..] => Err(format!(
                "VMs {} and {} both have the source's name; clone by `vm_id`",
                one.vmid, other.vmid
            )),
            ref found => Ok(found.first().copied()),
        }
    }
}
