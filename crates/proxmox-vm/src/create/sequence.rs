//! The steps of a create, in their order.

use slipway_api::{Error, Kind, Result};
use slipway_proxmox::{Config, Guest, Params};
use slipway_wait::Deadline;
use uuid::Uuid;

use super::claim::Claim;
use super::preview::{ClonePreview, Original};
use crate::caller::{VmCaller, VmCheckpoint};
use crate::change::Age;
use crate::cluster::{ProxmoxCluster, Risk};
use crate::config::{Drive, system_uuid};
use crate::edit::ConfigEdit;
use crate::machine::Machine;
use crate::model::{CloneSpec, Naming, ObservedVm, VmIdentity, VmSpec};
use crate::ownership::mark_of;

impl ProxmoxCluster {
    /// If it fails, the caller's last checkpoint says whether there is a VM to delete.
    pub async fn create_vm(&self, spec: &VmSpec, caller: &dyn VmCaller) -> Result<ObservedVm> {
        match self.create_and_start(spec, caller).await {
            Err(error) => Err(self.with_valid_names(&spec.node, error).await),
            created => created,
        }
    }

    async fn create_and_start(&self, spec: &VmSpec, caller: &dyn VmCaller) -> Result<ObservedVm> {
        let mut filled = spec.clone();
        let mut machine = match &spec.source {
            Some(source) => copy(&mut filled, source, self, caller).await?,
            None => blank(&mut filled, self, caller).await?,
        };
        machine.settle(&filled, None).await?;
        if spec.restart.after_create && spec.should_run() {
            machine.shut_down(spec.timeouts.shut_down).await?;
            machine.start(spec.timeouts.start).await?;
        }
        machine.outcome(&filled).await
    }
}

/// Fills in the ID and the UUID of `spec`.
async fn blank<'a>(
    spec: &mut VmSpec,
    cluster: &'a ProxmoxCluster,
    caller: &'a dyn VmCaller,
) -> Result<Machine<'a>> {
    spec.uuid.get_or_insert_with(Uuid::new_v4);
    let ConfigEdit { mut after, steps, .. } = spec.blank().map_err(Error::refused)?;
    // The server takes no tags from a caller whose privileges are on a pool until the VM is in it.
    let late_tags = after.get("tags").filter(|_| spec.pool.is_some()).map(str::to_owned);
    if late_tags.is_some() {
        after.remove("tags");
    }
    let claim = Claim {
        source: None,
        uuid: spec.uuid,
        name: spec.name.given().map(str::to_owned),
        // Not `start=1`: with it, the task ends before the start does, and hides its failure.
        params: Config::default().changes_to(&after).maybe("pool", spec.pool.as_ref()),
        storage: spec.config.disks().into_iter().next().and_then(|disk| disk.storage),
        tries: 1,
        risk: risk_of(&after),
    };
    let mut machine = claim.make(spec, cluster, caller).await?;
    spec.id = Some(machine.qemu.id);
    cluster.activity.note_created(machine.qemu.id);
    machine.running = Some(false);
    let deadline = caller.deadline(spec.timeouts.configure);
    if let Some(tags) = late_tags {
        machine.set(Params::new().with("tags", tags), &deadline).await?;
    }
    if spec.group_tag().is_some() {
        machine.write_group_tag(spec, &deadline).await?;
    }
    machine.carry_out(spec, Age::New, steps).await?;
    Ok(machine)
}

/// Fills in the ID and the name of `spec`.
async fn copy<'a>(
    spec: &mut VmSpec,
    source: &CloneSpec,
    cluster: &'a ProxmoxCluster,
    caller: &'a dyn VmCaller,
) -> Result<Machine<'a>> {
    let deadline = caller.deadline(spec.timeouts.clone);
    let original = cluster.find_source(source, &spec.node, &deadline).await?;
    let preview = preview(spec, source, &original, cluster, &deadline).await?;
    let listing = cluster.listing(false).await.unwrap_or_default();
    let storage = source.storage_on(&original.node, &listing).map(str::to_owned);
    // A clone takes no UUID from us, so until we have read its own, a name marks it as ours.
    let mark =
        mark_of(spec.uuid.filter(|_| spec.first_notes.is_some()).unwrap_or_else(Uuid::new_v4));
    let params = Params::new()
        .with("name", &mark)
        .flag("full", source.full)
        .maybe("description", spec.first_notes.as_ref())
        .maybe("storage", storage.as_ref())
        .maybe("pool", spec.pool.as_ref());
    if spec.name == Naming::Inherited {
        // Not from the listing, whose names are seconds old, and "VM 100" where there is none.
        let mut original = Machine::at(cluster, caller, &original.node, original.vmid);
        let config = original.seen(&deadline).await?.config;
        let name = config.get("name").map_or(original.qemu.id.to_string(), str::to_owned);
        spec.name = Naming::Named(format!("Copy-of-VM-{name}"));
    }

    let claim = Claim {
        source: Some(original),
        uuid: None,
        name: Some(mark),
        params,
        storage,
        tries: source.tries,
        risk: Risk::Leak,
    };
    let mut machine = claim.make(spec, cluster, caller).await?;
    let id = *spec.id.insert(machine.qemu.id);
    cluster.activity.note_created(id);
    machine.running = Some(false);
    machine.land(spec, preview.as_ref()).await?;
    let config = machine.seen(&caller.deadline(spec.timeouts.configure)).await?.config;
    let identify = |uuid| {
        let name = spec.name.given().map(str::to_owned);
        caller.checkpoint(VmCheckpoint::Claimed(&VmIdentity { id, uuid, name }));
    };
    identify(system_uuid(&config));

    // Nobody has used the copies of the source's firmware volumes.
    spec.deletes_removed_disks |= preview.is_some_and(|it| it.replaced_firmware().next().is_some());
    let steps = machine.configure(spec, Age::New).await?;
    if spec.uuid.is_some() {
        identify(spec.uuid);
    }
    machine.carry_out(spec, Age::New, steps).await?;
    Ok(machine)
}

/// Refuses a clone that cannot work. `None` if we may clone the source, and not read it.
async fn preview(
    spec: &VmSpec,
    source: &CloneSpec,
    found: &Guest,
    cluster: &ProxmoxCluster,
    deadline: &Deadline,
) -> Result<Option<ClonePreview>> {
    let look = || async {
        let config = cluster.source_config(found).await?;
        cluster.preview_clone(spec, source, &Original { node: &found.node, config: &config }).await
    };
    match slipway_proxmox::retry(deadline, "the clone's source").run(look).await {
        Err(error) if error.kind == Kind::Denied => Ok(None),
        looked => looked?.map(Some).map_err(Error::refused),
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
