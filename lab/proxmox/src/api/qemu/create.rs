//! Creating a VM from nothing.

use serde_json::Value;

use super::{disks, ha_manager, permissions, power, values};
use crate::call::Call;
use crate::error::{ApiError, Result, fail};
use crate::model::{Vm, now};
use crate::schema::Map;
use crate::server::Server;

pub(crate) fn meta(server: &Server) -> String {
    format!("creation-qemu={},ctime={}", server.qemu, now())
}

/// The pool that a new VM is to join must exist.
pub(super) fn check_pool(call: &Call) -> Result<()> {
    match call.get("pool") {
        Some(pool) if !call.cluster().pools.contains_key(pool) => {
            Err(ApiError::denied(format_args!("pool '{pool}' does not exist")))
        }
        _ => Ok(()),
    }
}

pub(crate) async fn create(call: &Call) -> Result<Value> {
    call.refuse_unsimulated(&["archive", "live-restore"])?;
    call.server.check_quorum()?;
    check_pool(call)?;
    if let Some(storage) = call.get("storage") {
        call.require_space(storage)?;
    }
    if call.flag("ha-managed") {
        call.require("/", &["Sys.Console"])?;
    }
    if call.flag("start") {
        call.require_on_vm(&["VM.PowerMgmt"])?;
    }
    call.require_on_vm(&["VM.Allocate"]).map_err(|_| ApiError::denied_without_detail())?;
    let config = values::incoming(call)?;
    permissions::check_storages(call, &config)?;
    for (key, value) in &config {
        permissions::check_key(call, key)?;
        permissions::check_device(call, key, value)?;
    }
    claim(call).await.map_err(|error| unable(call, error))?;
    call.vm_task("qmcreate", |call| run(call, config))
}

fn unable(call: &Call, error: ApiError) -> ApiError {
    error.prefixed(format_args!("unable to create VM {} - ", call.vmid))
}

async fn claim(call: &Call) -> Result<()> {
    let _lock = call.lock_vm(call.vmid, 5.0).await?;
    let mut cluster = call.cluster();
    if let Some(other) = cluster.vms.get(&call.vmid) {
        fail!("VM {} already exists on node '{}'", call.vmid, other.node);
    }
    cluster.vms.insert(call.vmid, Vm::claim(call.schema(), &call.node, "create"));
    Ok(())
}

async fn run(call: Call, config: Map) -> Result<()> {
    let built = async {
        let _lock = call.lock_vm(call.vmid, 1.0).await?;
        let mut created = Vec::new();
        let built = build(&call, config, &mut created).await;
        if built.is_err() {
            call.discard(&created).await;
        }
        built.map_err(|error| unable(&call, error))
    };
    if let Err(error) = built.await {
        call.cluster().vms.remove(&call.vmid);
        return Err(error);
    }
    call.cluster().set_pool(call.vmid, call.get("pool"));
    if call.flag("ha-managed") {
        let state = if call.flag("start") { "started" } else { "stopped" };
        ha_manager::manage(&call, call.vmid, [("state".into(), state.into())].into());
    }
    if call.flag("start") {
        // The start is a task of its own. This one neither waits for it nor hears of its failure.
        call.log("Execute autostart");
        if let Err(error) = power::start(&call.about(&call.node, call.vmid)) {
            call.log(error.to_string());
        }
    }
    Ok(())
}

async fn build(call: &Call, config: Map, created: &mut Vec<String>) -> Result<()> {
    let mut vm = call.vm()?;
    vm.config = config;
    let mut done = Vec::new();
    for mut drive in vm.drives().into_iter().filter(|drive| !drive.is_unused()) {
        let (before, becomes_base) = (created.len(), disks::becomes_base(&vm, &drive));
        disks::check_firmware(&vm, &drive)?;
        disks::realise(call, &mut drive, &done, created).await?;
        if becomes_base {
            disks::make_base(call, &mut drive)?;
            created[before] = drive.file().into();
        }
        vm.config.insert(drive.slot.clone(), drive.print());
        done.push(drive);
    }
    call.work().await?;
    vm.config.iter().try_for_each(|(key, value)| values::check_late(call, key, value))?;

    if vm.get("boot").is_none_or(str::is_empty) {
        vm.config.insert("boot".into(), values::boot_order(&vm.default_boot_order()));
    }
    if let Some(machine) =
        values::pinned_machine(call, vm.get("machine")).filter(|_| vm.is_windows())
    {
        vm.config.insert("machine".into(), machine);
    }
    let uuid = || uuid::Uuid::new_v4().to_string();
    vm.config.entry("smbios1".into()).or_insert_with(|| format!("uuid={}", uuid()));
    if vm.get("arch") != Some("aarch64") {
        vm.config.entry("vmgenid".into()).or_insert_with(uuid);
    }
    vm.config.insert("meta".into(), meta(&call.server));
    call.edit(|claimed| claimed.config = vm.config)
}
