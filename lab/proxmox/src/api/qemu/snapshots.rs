//! Taking, listing, rolling back and deleting snapshots, after pve-guest-common's `AbstractConfig.pm`.

use serde_json::{Value, json};

use super::{migration, power, process};
use crate::BootSource;
use crate::api::volumes::NewDisk;
use crate::call::Call;
use crate::error::{Result, fail};
use crate::model::{Drive, MIB, Snapshot, Vm, now};

/// What a snapshot covers: neither CD-ROMs nor the cloud-init drive, nor unused disks.
fn disks(vm: &Vm) -> Vec<Drive> {
    vm.drives().into_iter().filter(|drive| !drive.is_cdrom() && !drive.is_unused()).collect()
}

pub(crate) fn list(call: &Call) -> Result<Value> {
    let vm = call.vm()?;
    let mut rows = Vec::new();
    for (name, Snapshot { config, .. }) in &vm.snapshots {
        let row = json!({
            "name": name, "vmstate": u8::from(config.contains_key("vmstate")),
            "snaptime": config["snaptime"].parse::<u64>().unwrap_or_default(),
            "description": config.get("description").map_or("", String::as_str),
        });
        rows.push((row, config));
    }
    let current = json!({
        "name": "current", "digest": vm.digest(), "running": u8::from(vm.is_running()),
        "description": "You are here!",
    });
    rows.push((current, &vm.config));
    for (row, config) in &mut rows {
        if let Some(parent) = config.get("parent") {
            row["parent"] = parent.as_str().into();
        }
    }
    Ok(rows.into_iter().map(|(row, _)| row).collect())
}

pub(crate) fn create(call: &Call) -> Result<Value> {
    let name = call.text("snapname");
    if name == "current" || name.eq_ignore_ascii_case("pending") {
        fail!("unable to use snapshot name '{}' (reserved name)", name.to_lowercase());
    }
    let vm = call.vm()?;
    if call.flag("vmstate") {
        migration::check_state_is_portable(&vm)?;
    }
    call.vm_task("qmsnapshot", take)
}

async fn take(call: Call) -> Result<()> {
    let name = call.text("snapname");
    let lock = call.lock().await?;
    if call.vm()?.flag("template") {
        fail!("you can't take a snapshot if it's a template");
    }
    let vm = call.unlocked_vm()?;
    if vm.snapshots.contains_key(name) {
        fail!("snapshot name '{name}' already used");
    }
    let mut snapshot = Snapshot { config: vm.config.clone(), sizes: Default::default() };
    for disk in disks(&vm) {
        if !call.parse_volume(disk.file()).is_ok_and(|(storage, it)| storage.can_snapshot(&it)) {
            fail!("snapshot feature is not available");
        }
        snapshot.sizes.insert(disk.slot.clone(), call.existing_volume(disk.file())?.size);
    }
    call.hold_config("snapshot", lock).await?;

    snapshot.config.retain(|key, _| !Vm::outlives_snapshots(key));
    snapshot.config.insert("snaptime".into(), now().to_string());
    let description = call.get("description").filter(|text| !text.is_empty());
    snapshot.config.extend(description.map(|text| ("description".into(), text.into())));
    if call.flag("vmstate") && vm.is_running() {
        snapshot.config.insert("vmstate".into(), save_memory(&call, &vm).await?);
    }
    call.edit(|vm| {
        vm.snapshots.insert(name.into(), snapshot);
        vm.config.insert("parent".into(), name.into());
    })
}

/// On a shared storage of the VM's disks if there is one, and on one of files by preference.
async fn save_memory(call: &Call, vm: &Vm) -> Result<String> {
    let disks = disks(vm);
    let used = disks.iter().filter_map(|disk| call.server.storage(disk.storage()?).ok());
    let best = used.max_by_key(|storage| (storage.is_shared(), storage.has_files()));
    let id = vm.get("vmstatestorage").or(best.map(|storage| &*storage.id)).unwrap_or("local");
    let state = NewDisk {
        storage: call.server.storage(id)?,
        owner: call.vmid,
        name: Some(format!("vm-{}-state-{}", call.vmid, call.text("snapname"))),
        format: "raw",
        size: (2 * vm.memory_mib() + 500) * MIB,
        origin: BootSource::Blank,
    };
    call.allocate(state).await
}

pub(crate) fn rollback(call: &Call) -> Result<Value> {
    if call.flag("start") {
        call.require_on_vm(&["VM.PowerMgmt"])?;
    }
    call.vm_task("qmrollback", roll_back)
}

async fn roll_back(call: Call) -> Result<()> {
    let name = call.text("snapname");
    let lock = call.lock().await?;
    let vm = call.vm()?;
    if vm.flag("template") {
        fail!("you can't rollback if vm is a template");
    }
    let then = vm.as_of(name)?;
    let mut volumes = Vec::new();
    for disk in disks(&then) {
        let mut volume = call.existing_volume(disk.file())?;
        volume.size = vm.snapshot(name)?.sizes[&disk.slot];
        volumes.push((call.parse_volume(disk.file())?.0.key(&call.node, disk.file()), volume));
    }
    vm.check_lock()?;
    if vm.is_running() {
        process::kill(&call).await?;
    }
    call.hold_config("rollback", lock).await?;

    call.cluster().volumes.extend(volumes);
    call.edit(|vm| {
        let kept = then.drives();
        for drive in vm.drives().iter().filter(|it| !it.is_removable() && !it.is_unused()) {
            if kept.iter().all(|other| other.file() != drive.file()) {
                vm.add_unused(drive.file());
            }
        }
        vm.config.retain(|key, _| Vm::outlives_snapshots(key));
        let restored = then.config.clone().into_iter();
        vm.config.extend(
            restored.filter(|(key, _)| !matches!(&**key, "snaptime" | "vmstate" | "description")),
        );
        vm.config.insert("parent".into(), name.into());
        vm.renew_generation_id();
        vm.pending.clear();
        vm.pending_delete.clear();
    })?;
    if then.get("vmstate").is_some() {
        process::start_vm(call.about(&call.node, call.vmid)).await?;
    } else if call.flag("start") {
        power::start(&call.about(&call.node, call.vmid))?;
    }
    Ok(())
}

pub(crate) fn delete(call: &Call) -> Result<Value> {
    call.vm_task("qmdelsnapshot", |call| async move {
        let name = call.text("snapname");
        let lock = call.lock().await?;
        let then = call.vm()?.as_of(name)?;
        call.unlocked_vm()?;
        call.hold_config("snapshot-delete", lock).await?;
        if let Some(state) = then.get("vmstate") {
            call.free(state).await?;
        }
        call.edit(|vm| {
            vm.snapshots.remove(name);
            let later = vm.snapshots.values_mut().map(|snapshot| &mut snapshot.config);
            for config in later.chain([&mut vm.config]) {
                if config.get("parent").is_some_and(|parent| parent == name) {
                    config.remove("parent");
                    config.extend(then.get("parent").map(|it| ("parent".into(), it.into())));
                }
            }
            // Writing the file drops those that are still attached.
            disks(&then).iter().for_each(|disk| drop(vm.add_unused(disk.file())));
        })
    })
}
