//! Changing a config. Each key is written as pending on its own, so a failure leaves the earlier ones behind.

use serde_json::Value;

use super::{disks, hotplug, pending, permissions, values};
use crate::call::Call;
use crate::error::{ApiError, Result, fail};
use crate::model::{Drive, Vm, is_drive};
use crate::schema::{Map, family, split_list};

struct Change {
    set: Map,
    delete: Vec<String>,
    revert: Vec<String>,
}

pub(crate) async fn now(call: &Call) -> Result<Value> {
    run(call.clone(), Change::checked(call)?).await?;
    Ok(Value::Null)
}

pub(crate) async fn as_task(call: &Call) -> Result<Value> {
    let change = Change::checked(call)?;
    call.check_worker()?;
    let task = call.spawn("qmconfig", &call.vmid.to_string(), |call| run(call, change));
    let outcome = call.await_briefly(&task, call.number("background_delay")).await;
    outcome.map_err(|error| error.prefixed(format_args!("failed to update VM {}: ", call.vmid)))
}

/// For a task that holds the VM's lock already.
pub(super) async fn under_lock(call: Call) -> Result<()> {
    let change = Change::checked(&call)?;
    apply(call, change).await
}

impl Change {
    fn checked(call: &Call) -> Result<Self> {
        call.only_root_may_use(&["skiplock"])?;
        let list = |name| split_list(call.text(name)).map(|key| key.replace("cdrom", "ide2"));
        let change = Self {
            set: values::incoming(call)?,
            delete: list("delete").chain(list("idlist")).collect(),
            revert: list("revert").collect(),
        };
        let Self { set, delete, revert } = &change;
        if set.is_empty() && delete.is_empty() && revert.is_empty() {
            fail!("no options specified");
        }
        for (list, keys) in [("revert", revert), ("delete", delete)] {
            for key in keys {
                if set.contains_key(key) {
                    let problem =
                        format!("you can't use '-{key}' and -{list} {key}' at the same time");
                    return Err(ApiError::parameter("delete", problem));
                }
                if !call.schema().is_config_key(key) {
                    return Err(ApiError::parameter(list, format!("unknown option '{key}'")));
                }
            }
        }
        if let Some(key) = delete.iter().find(|key| revert.contains(key)) {
            let problem =
                format!("you can't use '-delete {key}' and -revert {key}' at the same time");
            return Err(ApiError::parameter("revert", problem));
        }
        if let Some(script) = set.get("hookscript") {
            let checked = values::check_hookscript(call, script);
            checked.map_err(|error| ApiError::parameter("hookscript", error.message))?;
        }
        delete.iter().chain(set.keys()).try_for_each(|key| permissions::check_key(call, key))?;
        permissions::check_storages(call, set)?;
        for (key, value) in set.iter().filter(|(key, _)| family(key) == "net") {
            permissions::check_host_resource(call, key, value)?;
        }
        change.load(call)?;
        Ok(change)
    }

    /// Runs before the lock is taken, and again under it.
    fn load(&self, call: &Call) -> Result<Vm> {
        call.vm()?.check_digest(call.get("digest"))?;
        let vm = call.unlocked_vm()?;
        if self.set.contains_key("memory") || self.set.contains_key("balloon") {
            let mut future = vm.clone();
            future.config.extend(vm.pending.clone().into_iter().chain(self.set.clone()));
            if future.number("balloon").is_some_and(|balloon| balloon > future.memory_mib()) {
                fail!("balloon value too large (must be smaller than assigned memory)");
            }
        }
        Ok(vm)
    }
}

async fn run(call: Call, change: Change) -> Result<()> {
    let _lock = call.lock().await?;
    apply(call, change).await
}

async fn apply(call: Call, mut change: Change) -> Result<()> {
    let vm = change.load(&call)?;
    let logged =
        call.params.iter().filter(|(key, _)| change.set.contains_key(*key) || *key == "delete");
    let logged: String = logged
        .map(|(key, value)| {
            format!(" -{key} {}", if key == "cipassword" { "<hidden>" } else { value })
        })
        .collect();
    call.log(format!("update VM {}:{logged}", call.vmid));
    call.work().await?;
    call.check_writable()?;

    for key in std::mem::take(&mut change.revert) {
        match vm.get(&key) {
            Some(value) => drop(change.set.insert(key, value.into())),
            None if vm.pending.contains_key(&key) => change.delete.push(key),
            None => {}
        }
    }
    let mut boot = vm.boot_order();
    for key in &change.delete {
        delete(&call, key, &mut boot).await?;
    }
    // The server takes the keys in random order. In this order a new CD-ROM overwrites a `boot` sent with it.
    for (key, value) in &change.set {
        set(&call, &change, key, value, &mut boot).await?;
    }
    let running = call.edit(|vm| {
        vm.pending.retain(|key, value| vm.config.get(key) != Some(value));
        vm.pending_delete.retain(|key, _| vm.config.contains_key(key));
        vm.is_running()
    })?;
    let errors = if running {
        hotplug::apply(&call, change.delete.iter().chain(change.set.keys()).collect()).await?
    } else {
        pending::apply_all(&call).await?
    };
    if errors.is_empty() { Ok(()) } else { Err(ApiError::parameters(errors)) }
}

async fn delete(call: &Call, key: &str, boot: &mut Vec<String>) -> Result<()> {
    let vm = call.vm()?;
    let Some(value) = vm.config.get(key).or(vm.pending.get(key)) else {
        call.log(format!("cannot delete '{key}' - not set in current configuration!"));
        return Ok(());
    };
    if family(key) == "unused" {
        let drive = Drive::parse(call.schema(), key, value);
        vm.check_protection(&format!("can't remove unused disk '{}'", drive.file()))?;
        permissions::check_drive(call, &drive)?;
        disks::destroy(call, &drive).await?;
        return call.edit(|vm| drop(vm.config.remove(key)));
    }
    if is_drive(key) {
        let drive = Drive::parse(call.schema(), key, value);
        vm.check_protection(&format!("can't remove drive '{key}'"))?;
        permissions::check_drive(call, &drive)?;
        // Of a slot that has both, it takes the live volume, so the pending one is left unreferenced.
        if call.edit(|vm| vm.pending.remove(key))?.is_some() {
            disks::detach(call, &drive).await?;
        }
    }
    permissions::check_device(call, key, value)?;
    if key == "tags" {
        values::check_late(call, key, value)?;
    }
    call.edit(|vm| {
        vm.pending.remove(key);
        if boot.iter().any(|device| device == key) {
            boot.retain(|device| device != key);
            vm.pending.insert("boot".into(), values::boot_order(boot));
        }
        vm.pending_delete.insert(key.into(), call.flag("force"));
    })
}

async fn set(
    call: &Call,
    change: &Change,
    key: &str,
    value: &str,
    boot: &mut Vec<String>,
) -> Result<()> {
    let vm = call.vm()?;
    if vm.pending.get(key).is_some_and(|pending| pending == value) {
        return Ok(());
    }
    for value in vm.get(key).into_iter().chain([value]) {
        permissions::check_device(call, key, value)?;
    }
    values::check_late(call, key, value)?;
    let mut writes = Map::from([(key.into(), value.into())]);
    match key {
        "cipassword" => {
            let password = if vm.is_windows() { value.into() } else { values::hashed(value)? };
            return call.edit(|vm| drop(vm.config.insert(key.into(), password)));
        }
        "boot" => {
            let order = call.schema().props(key, value).remove("order").unwrap_or_default();
            let devices: Vec<_> = split_list(&order).map(String::from).collect();
            for device in &devices {
                let exists =
                    [&vm.config, &vm.pending, &change.set].iter().any(|c| c.contains_key(device));
                if !exists || change.delete.contains(device) {
                    fail!("invalid bootorder: device '{device}' does not exist'");
                }
            }
            if !devices.is_empty() {
                writes.insert(key.into(), values::boot_order(&devices));
                call.edit(|vm| vm.pending_delete.insert("bootdisk".into(), false))?;
            }
        }
        "ostype" if value.starts_with('w') => {
            let chosen =
                vm.pending.contains_key("machine") || change.delete.iter().any(|k| k == "machine");
            if let Some(machine) =
                values::pinned_machine(call, vm.get("machine")).filter(|_| !chosen)
            {
                writes.insert("machine".into(), machine);
            }
        }
        _ if is_drive(key) => {
            let drive = set_drive(call, &vm, Drive::parse(call.schema(), key, value)).await?;
            writes.insert(key.into(), drive.print());
            if drive.is_removable() && !boot.is_empty() && !boot.contains(&drive.slot) {
                boot.push(drive.slot);
                writes.insert("boot".into(), values::boot_order(boot));
            }
        }
        _ => {}
    }
    call.edit(|vm| {
        vm.pending.extend(writes);
        vm.pending_delete.remove(key);
    })
}

async fn set_drive(call: &Call, vm: &Vm, mut drive: Drive) -> Result<Drive> {
    if let Some(old) = vm.drive(&drive.slot) {
        permissions::check_drive(call, &old)?;
        let version = |drive: &Drive| drive.get("version").unwrap_or("v1.2").to_owned();
        if old.file() == drive.file() && version(&old) != version(&drive) {
            fail!("cannot change TPM state version after creation");
        }
    }
    permissions::check_drive(call, &drive)?;
    // A disk that was only pending is kept as unused.
    if let Some(value) = call.edit(|vm| vm.pending.remove(&drive.slot))? {
        disks::detach(call, &Drive::parse(call.schema(), &drive.slot, &value)).await?;
    }
    let becomes_base = disks::becomes_base(vm, &drive);
    disks::check_firmware(vm, &drive)?;
    disks::realise(call, &mut drive, &vm.all_drives(), &mut Vec::new()).await?;
    if becomes_base {
        disks::make_base(call, &mut drive)?;
    }
    Ok(drive)
}
