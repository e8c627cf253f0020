//! The calls that start and stop a VM.

use serde_json::Value;

use super::ha_manager::{self, Wish};
use super::process::{SHUTDOWN_TIMEOUT, is_running, power_off, power_on, shut_down, start_vm};
use crate::call::Call;
use crate::error::{ApiError, Result, fail};

fn is_ha_managed(call: &Call) -> bool {
    call.cluster().is_ha_managed(call.vmid)
}

pub(crate) fn start(call: &Call) -> Result<Value> {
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
        return ha_manager::request(call, Wish::Start);
    }
    call.vm_task("qmstart", start_vm)
}

pub(crate) fn stop(call: &Call) -> Result<Value> {
    call.only_root_may_use(&["skiplock", "keepActive", "migratedfrom"])?;
    if is_ha_managed(call) {
        if call.flag("overrule-shutdown") {
            return Err(ApiError::parameter(
                "overrule-shutdown",
                "Not applicable for HA resources.",
            ));
        }
        return ha_manager::request(call, Wish::Stop(0));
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

pub(crate) fn shutdown(call: &Call) -> Result<Value> {
    call.only_root_may_use(&["skiplock", "keepActive"])?;
    if is_ha_managed(call) {
        return ha_manager::request(
            call,
            Wish::Stop(call.number("timeout").unwrap_or(SHUTDOWN_TIMEOUT)),
        );
    }
    call.vm_task("qmshutdown", shut_down)
}

pub(crate) fn reboot(call: &Call) -> Result<Value> {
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
pub(crate) fn reset(call: &Call) -> Result<Value> {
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
