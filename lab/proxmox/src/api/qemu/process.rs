//! Starts and stops a VM's QEMU process, for the API's calls and for HA's manager.

use super::{boot, host, pending};
use crate::call::Call;
use crate::error::{ApiError, Result, fail};
use crate::model::{Power, now};
use crate::{GuestOs, GuestSpec};

/// How long a guest gets to shut down when the call does not say, in seconds.
pub(super) const SHUTDOWN_TIMEOUT: u64 = 60;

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
    let spec = boot::prepare(&call)?;
    let Some(_claim) = host::claim(&call, &call.node)? else {
        call.log(host::NO_MEMORY);
        fail!("start failed: QEMU exited with code 1");
    };
    power_on(&call, spec).await
}

async fn apply_pending(call: &Call) -> Result<()> {
    if let Err(error) = call.check_writable() {
        call.log(error.to_string());
        return Ok(());
    }
    pending::apply_all(call).await?.into_values().for_each(|problem| call.log(problem));
    Ok(())
}

pub(super) async fn power_on(call: &Call, spec: GuestSpec) -> Result<()> {
    let os = call.server.guests.start(spec.clone()).await;
    let os = os.map_err(|error| ApiError::failed(format_args!("start failed: {error}")))?;
    call.edit(|vm| {
        vm.power = Some(Power { since: now(), os, spec, unplugged: Default::default() });
        vm.starts += 1;
    })
}

/// Pending values take effect as the VM stops.
pub(crate) async fn power_off(call: &Call) -> Result<()> {
    kill(call).await?;
    apply_pending(call).await
}

pub(super) async fn kill(call: &Call) -> Result<()> {
    call.server.guests.stop(call.vmid).await;
    call.edit(|vm| vm.power = None)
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

/// Where the server looks for the process first, it words a missing VM differently.
pub(super) fn is_running(call: &Call) -> Result<bool> {
    match call.vm() {
        Ok(vm) => Ok(vm.is_running()),
        Err(_) => {
            fail!("unable to find configuration file for VM {} on node '{}'", call.vmid, call.node)
        }
    }
}

/// Holds the VM's lock for as long as it waits for the guest.
pub(super) async fn shut_down(call: Call) -> Result<()> {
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
