//! Starting and stopping.

use serde_json::Value;

use super::{boot, pending};
use crate::api::ha::{self, Wish};
use crate::call::Call;
use crate::error::{ApiError, Result, fail};
use crate::model::{Power, now};
use crate::{GuestOs, GuestSpec};

/// How long a guest gets to shut down when the call does not say, in seconds.
const SHUTDOWN_TIMEOUT: u64 = 60;

fn is_ha_managed(call: &Call) -> bool {
    call.cluster().is_ha_managed(call.vmid)
}

pub(in crate::api) fn start(call: &Call) -> Result<Value> {
    let for_migration = [
        "stateuri",
        "migratedfrom",
        "migration_type",
        "migration_network",
        "targetstorage",
        "force-cpu",
        "with-conntrack-state",
        "nets-host-mtu",
    ];
    call.only_root_may_use(&for_migration)?;
    call.only_root_may_use(&["skiplock"])?;
    call.refuse_unsimulated(&for_migration)?;
    call.server.check_quorum()?;
    if is_ha_managed(call) {
        return ha::request(call, Wish::Start);
    }
    call.vm_task("qmstart", start_vm)
}

pub(crate) async fn start_vm(call: Call) -> Result<()> {
    let _lock = call.lock().await?;
    if call.vm()?.flag("template") {
        fail!("you can't start a vm if it's a template");
    }
    if call.unlocked_vm()?.is_running() {
        fail!("VM {} already running", call.vmid);
    }
    call.work().await?;
    apply_pending(&call).await?;
    power_on(&call, boot::prepare(&call)?).await
}

async fn apply_pending(call: &Call) -> Result<()> {
    pending::apply_all(call).await?.into_values().for_each(|problem| call.log(problem));
    Ok(())
}

async fn power_on(call: &Call, spec: GuestSpec) -> Result<()> {
    let os = call.server.guests.start(spec.clone()).await;
    let os = os.map_err(|error| ApiError::failed(format_args!("start failed: {error}")))?;
    call.edit(|vm| {
        vm.power = Some(Power { since: now(), os, spec });
        vm.starts += 1;
    })
}

/// Pending values take effect as the VM stops.
pub(crate) async fn power_off(call: &Call) -> Result<()> {
    call.server.guests.stop(call.vmid).await;
    call.edit(|vm| vm.power = None)?;
    apply_pending(call).await
}

/// Stops the call's VM if its guest has powered itself off, unless a task is busy with it.
pub(crate) async fn notice_power_off(call: &Call) {
    let boot_with_os = || {
        let cluster = call.cluster();
        let vm = cluster.vms.get(&call.vmid).filter(|vm| vm.node == call.node)?;
        vm.power.as_ref().filter(|power| power.os == GuestOs::Running).map(|_| vm.starts)
    };
    if let Some(boot) = boot_with_os()
        && !call.server.guests.is_running(call.vmid).await
        && let Ok(_lock) = call.lock_vm(call.vmid, 0.0).await
        && boot_with_os() == Some(boot)
    {
        // It fails only if the VM is gone, which cannot happen under its lock.
        power_off(call).await.ok();
    }
}

pub(in crate::api) fn stop(call: &Call) -> Result<Value> {
    call.only_root_may_use(&["skiplock", "keepActive", "migratedfrom"])?;
    if is_ha_managed(call) {
        if call.flag("overrule-shutdown") {
            return Err(ApiError::parameter(
                "overrule-shutdown",
                "Not applicable for HA resources.",
            ));
        }
        return ha::request(call, Wish::Stop(0));
    }
    call.vm_task("qmstop", |call| async move {
        if call.flag("overrule-shutdown") {
            overrule_shutdowns(&call);
        }
        let _lock = call.lock().await?;
        if !is_running(&call)? {
            return Ok(());
        }
        call.unlocked_vm()?;
        call.work().await?;
        power_off(&call).await
    })
}

/// Where the server looks for the process first, it words a missing VM differently.
pub(super) fn is_running(call: &Call) -> Result<bool> {
    match call.vm() {
        Ok(vm) => Ok(vm.is_running()),
        Err(_) => {
            fail!("unable to find configuration file for VM {} on node '{}'", call.vmid, call.node)
        }
    }
}

fn overrule_shutdowns(call: &Call) {
    let may_stop_others = call.has(&format!("/nodes/{}", call.node), "Sys.Modify");
    let tasks = call.server.tasks.lock().unwrap().clone();
    for task in
        tasks.iter().filter(|task| task.kind == "qmshutdown" && task.id == call.vmid.to_string())
    {
        if task.end().is_none() && (may_stop_others || task.user == call.user.name) {
            task.interrupt.cancel();
            call.log(format!("overruled qmshutdown tasks: {}", task.upid));
        }
    }
}

pub(in crate::api) fn shutdown(call: &Call) -> Result<Value> {
    call.only_root_may_use(&["skiplock", "keepActive"])?;
    if is_ha_managed(call) {
        return ha::request(call, Wish::Stop(call.number("timeout").unwrap_or(SHUTDOWN_TIMEOUT)));
    }
    call.vm_task("qmshutdown", shut_down)
}

/// Holds the VM's lock for as long as it waits for the guest.
pub(in crate::api) async fn shut_down(call: Call) -> Result<()> {
    let _lock = call.lock().await?;
    if !is_running(&call)? {
        return Ok(());
    }
    let vm = call.unlocked_vm()?;
    call.work().await?;
    let down = vm
        .get("startup")
        .and_then(|s| s.split(',').find_map(|p| p.strip_prefix("down=")?.parse().ok()));
    let timeout = call.number("timeout").or(down).unwrap_or(SHUTDOWN_TIMEOUT);
    let has_os = vm.power.as_ref().is_some_and(|power| power.os == GuestOs::Running);
    if !has_os || vm.get("acpi") == Some("0") && !vm.has_agent() {
        call.interruptible(call.server.sleep(timeout as f64)).await?;
        if !call.flag("forceStop") {
            fail!("VM quit/powerdown failed - got timeout");
        }
        call.log("VM still running - terminating now with SIGTERM");
    }
    power_off(&call).await
}

pub(in crate::api) fn reboot(call: &Call) -> Result<Value> {
    if !is_running(call)? {
        fail!("VM {} not running", call.vmid);
    }
    call.vm_task("qmreboot", |call| async move {
        shut_down(call.clone()).await?;
        // The task ends with the VM off. The node notices a moment later, and starts it as root.
        let root = Call::as_root(&call.server).about(&call.node, call.vmid);
        root.vm_task("qmstart", |call| async move {
            call.server.sleep(1.0).await;
            start_vm(call).await
        })?;
        Ok(())
    })
}

/// The QEMU process lives on, so pending values stay pending.
pub(in crate::api) fn reset(call: &Call) -> Result<Value> {
    call.only_root_may_use(&["skiplock"])?;
    if !is_running(call)? {
        fail!("VM {} not running", call.vmid);
    }
    call.vm_task("qmreset", |call| async move {
        let _lock = call.lock().await?;
        let Some(power) = call.unlocked_vm()?.power else { fail!("VM {} not running", call.vmid) };
        call.work().await?;
        call.server.guests.stop(call.vmid).await;
        power_on(&call, power.spec).await
    })
}
