//! Clones and templates.

use serde_json::Value;

use super::{create, disks, permissions, process};
use crate::BootSource;
use crate::call::Call;
use crate::error::{ApiError, Result, fail};
use crate::model::{Drive, SNAPSHOT_KEYS, Vm, Volume, random_mac};
use crate::schema::{Map, family};

/// Both ends of a clone wait only this long for their locks, in seconds.
const LOCK_WAIT: f64 = 1.0;

struct Plan {
    source: Vm,
    newid: u32,
    target: Option<String>,
    /// Each drive with a volume of its own, and whether that is copied in full.
    drives: Vec<(Drive, bool)>,
}

pub(crate) fn clone(call: &Call) -> Result<Value> {
    call.require(&format!("/vms/{}", call.vmid), &["VM.Clone"])?;
    let of_clone = Call { vmid: call.number("newid").unwrap_or_default(), ..call.clone() };
    of_clone.require_on_vm(&["VM.Allocate"]).map_err(|_| ApiError::denied_without_detail())?;
    let running = process::is_running(call)?;
    plan(call)?;
    call.vm_task("qmclone", |call| async move {
        let _source = if running {
            call.lock_vm(call.vmid, LOCK_WAIT).await?
        } else {
            call.lock_shared(LOCK_WAIT).await?
        };
        let _target = call.lock_vm(of_clone.vmid, LOCK_WAIT).await?;
        run(&call, plan(&call)?).await
    })
}

/// Runs before the task starts, and again within it.
fn plan(call: &Call) -> Result<Plan> {
    create::check_pool(call)?;
    let target = call.get("target").filter(|&node| node != call.node && node != "localhost");
    target.map(|node| call.server.check_node(node)).transpose()?;
    let storage = call.get("storage").map(|id| call.image_storage(id)).transpose()?;
    if let Some((storage, node)) = storage.zip(target) {
        storage.check_node(node)?;
        if !storage.is_shared() {
            fail!("can't clone to non-shared storage '{}'", storage.id);
        }
    }
    call.server.check_quorum()?;
    let mut source = call.unlocked_vm()?;
    let full = call.get("full").map_or(!source.flag("template"), |full| full == "1");
    let snapshot = call.get("snapname");
    if let Some(name) = snapshot {
        source = source.as_of(name)?;
    }
    if let Some(name) = ["storage", "format"].iter().find(|name| !full && call.get(name).is_some())
    {
        fail!("parameter '{name}' not allowed for linked clones");
    }
    for (key, value) in source.config.iter().filter(|(key, _)| family(key) != "serial") {
        permissions::check_host_resource(call, key, value)?;
    }

    if source.drives().iter().any(|drive| drive.file() == "cdrom") {
        call.require("/", &["Sys.Console"])?;
    }

    let mut drives = Vec::new();
    for drive in source
        .drives()
        .into_iter()
        .filter(|d| !d.is_unused() && !["none", "cdrom"].contains(&d.file()))
    {
        let (storage, name) = call.parse_volume(drive.file())?;
        if !drive.is_cdrom() {
            call.require_space(call.get("storage").unwrap_or(&storage.id))?;
        }
        if let Some(node) = target.filter(|_| !storage.is_shared()) {
            fail!("can't clone VM to node '{node}' (VM uses local storage)");
        }
        let is_tpm = drive.slot == "tpmstate0";
        if full && is_tpm && source.is_running() {
            fail!("cannot clone TPM state while VM is running");
        }
        let copied = full || is_tpm || drive.is_cdrom();
        let is_thin_snapshot = snapshot.is_some() && !storage.has_files();
        if !copied && !name.is_base() && !is_thin_snapshot {
            fail!("Linked clone feature is not supported for '{}' ({})", drive.file(), drive.slot);
        }
        if !drive.is_removable() {
            drives.push((drive, copied));
        }
    }
    let newid = call.number("newid").unwrap_or_default();
    if call.cluster().vms.get(&newid).is_some_and(|other| other.node == call.node) {
        fail!("unable to create VM {newid}: config file already exists");
    }
    Ok(Plan { source, newid, target: target.map(String::from), drives })
}

async fn run(call: &Call, plan: Plan) -> Result<()> {
    let newid = plan.newid;
    call.log(format!("creating a clone of VM {} with ID {newid}", call.vmid));
    {
        let mut cluster = call.cluster();
        // The checks look only at this node. An ID in use elsewhere is refused by the cluster file system.
        if cluster.vms.contains_key(&newid) {
            fail!(
                "close (rename) atomic file '/etc/pve/nodes/{}/qemu-server/{newid}.conf' failed: File exists",
                call.node
            );
        }
        let mut claim = Vm::claim(call.schema(), &call.node, "clone");
        claim.config.insert("description".into(), " qmclone temporary file".into());
        cluster.vms.insert(newid, claim);
    }
    let of_clone = Call { vmid: newid, ..call.clone() };
    let mut created = Vec::new();
    if let Err(error) = fill(call, &of_clone, &plan, &mut created).await {
        call.discard(&created).await;
        call.cluster().vms.remove(&newid);
        return Err(error.prefixed("clone failed: "));
    }
    of_clone.edit(|vm| {
        vm.config.remove("lock");
        vm.node = plan.target.unwrap_or_else(|| call.node.clone());
    })?;
    call.cluster().set_pool(newid, call.get("pool"));
    Ok(())
}

/// The clone's config grows by one drive at a time, under its lock.
async fn fill(call: &Call, of_clone: &Call, plan: &Plan, created: &mut Vec<String>) -> Result<()> {
    let mut config = inherited(call, plan);
    call.work().await?;
    for (mut drive, copied) in plan.drives.iter().cloned() {
        let kind = if copied { "full" } else { "linked" };
        call.log(format!("create {kind} clone of drive {} ({})", drive.slot, drive.file()));
        let (own_storage, _) = call.parse_volume(drive.file())?;
        let storage = call.get("storage").map_or(Ok(own_storage), |id| call.server.storage(id))?;
        if copied {
            disks::copy(call, &mut drive, storage, call.get("format"), plan.newid).await?;
        } else {
            link(call, &mut drive, plan.newid).await?;
        }
        created.push(drive.file().into());
        if let Some(volume) = call.cluster().volumes.get_mut(&storage.key(&call.node, drive.file()))
            && volume.origin == BootSource::Blank
            && plan.source.flag("template")
        {
            let name = plan.source.get("name").unwrap_or_default().into();
            volume.origin = BootSource::Template { vmid: call.vmid, name };
        }
        config.insert(drive.slot.clone(), drive.print());
        of_clone.edit(|vm| vm.config = config.clone())?;
    }
    of_clone.edit(|vm| vm.config = config)
}

/// All but the drives that need new volumes.
fn inherited(call: &Call, plan: &Plan) -> Map {
    let mut source = plan.source.clone();
    source.renew_generation_id();
    let mut config = source.config;
    config.retain(|key, _| {
        key != "template"
            && !SNAPSHOT_KEYS.contains(&key.as_str())
            && family(key) != "unused"
            && plan.drives.iter().all(|(d, _)| d.slot != *key)
    });
    config.entry("smbios1".into()).or_default();
    for (key, value) in &mut config {
        let (part, fresh) = match family(key) {
            "net" => ("macaddr", random_mac()),
            "smbios" => ("uuid", uuid::Uuid::new_v4().to_string()),
            _ => continue,
        };
        let mut props = call.schema().props(key, value);
        props.insert(part.into(), fresh);
        *value = call.schema().print(key, &props);
    }
    let source_name = plan.source.get("name").map_or_else(|| call.vmid.to_string(), String::from);
    let name = call.get("name").map_or_else(|| format!("Copy-of-VM-{source_name}"), String::from);
    config.extend([("name".into(), name), ("lock".into(), "clone".into())]);
    if let Some(description) = call.get("description").filter(|text| !text.is_empty()) {
        config.insert("description".into(), description.into());
    }
    config
}

/// A linked file names its base in its ID. A thin volume is a snapshot, and does not depend on its base.
async fn link(call: &Call, drive: &mut Drive, owner: u32) -> Result<()> {
    let (storage, _) = call.parse_volume(drive.file())?;
    let base = call.existing_volume(drive.file())?;
    let _lock = call.lock_storage(storage).await?;
    let mut cluster = call.cluster();
    let name = cluster.free_disk_name(storage, &call.node, owner);
    let volid = match storage.has_files() {
        true => format!("{}/{owner}/{name}.qcow2", drive.file()),
        false => storage.disk_id(owner, &name, "raw"),
    };
    drive.set_volume(&volid);
    drive.set_size(base.size);
    cluster.volumes.insert(storage.key(&call.node, &volid), Volume::new(base.size, base.origin));
    Ok(())
}

pub(crate) fn template(call: &Call) -> Result<Value> {
    check_template(call)?;
    call.vm_task("qmtemplate", |call| async move {
        let _lock = call.lock().await?;
        let vm = check_template(&call)?;
        call.work().await?;
        call.check_writable()?;
        call.edit(|vm| vm.config.insert("template".into(), "1".into()))?;
        for mut drive in vm.drives() {
            if call.get("disk").is_none_or(|slot| slot == drive.slot) {
                disks::make_base(&call, &mut drive)?;
                call.edit(|vm| vm.config.insert(drive.slot.clone(), drive.print()))?;
            }
        }
        Ok(())
    })
}

fn check_template(call: &Call) -> Result<Vm> {
    let vm = call.unlocked_vm()?;
    if !vm.snapshots.is_empty() {
        fail!("unable to create template, because VM contains snapshots");
    }
    if vm.flag("template") && call.get("disk").is_none() {
        fail!("you can't convert a template to a template");
    }
    if vm.is_running() {
        fail!("you can't convert a VM to template if VM is running");
    }
    Ok(vm)
}
