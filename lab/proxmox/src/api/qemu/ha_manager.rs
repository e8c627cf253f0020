//! HA's manager, as far as it changes how a VM is started, stopped and moved.

use serde_json::Value;

use super::{migration, process};
use crate::call::Call;
use crate::error::Result;
use crate::schema::Map;

/// How long the HA manager takes to act on a request, in seconds.
const MANAGER_DELAY: f64 = 10.0;

/// What the manager is asked to do.
pub(crate) enum Wish {
    Start,
    /// With the seconds that the guest gets to shut down.
    Stop(u64),
    Migrate(String),
}

/// Files the request, as a task that ends before anything has happened to the VM.
pub(super) fn request(call: &Call, wish: Wish) -> Result<Value> {
    let (kind, action) = match wish {
        Wish::Start => ("hastart", "start"),
        Wish::Stop(_) => ("hastop", "stop"),
        Wish::Migrate(_) => ("hamigrate", "migration"),
    };
    call.vm_task(kind, |call| async move {
        call.log(format!("Requesting HA {action} for VM {}", call.vmid));
        call.work().await?;
        if let Some(resource) = call.cluster().ha.get_mut(&call.vmid) {
            match wish {
                Wish::Start => resource.insert("state".into(), "started".into()),
                Wish::Stop(_) => resource.insert("state".into(), "stopped".into()),
                Wish::Migrate(_) => None,
            };
        }
        carry_out_later(&call, call.vmid, wish);
        Ok(())
    })
}

/// The manager works through tasks of its own, as root.
pub(crate) fn carry_out_later(call: &Call, vmid: u32, wish: Wish) {
    let root = Call::as_root(&call.server);
    call.server.spawn(async move {
        root.server.sleep(MANAGER_DELAY).await;
        let (vm, state) = {
            let cluster = root.cluster();
            (cluster.vms.get(&vmid).cloned()?, cluster.ha_state(vmid)?.to_owned())
        };
        let mut call = root.about(&vm.node, vmid);
        match (wish, state.as_str(), vm.is_running()) {
            (Wish::Start, "started", false) => call.vm_task("qmstart", process::start_vm).ok(),
            (Wish::Stop(seconds), "stopped" | "disabled", true) => {
                call.params.insert("timeout".into(), seconds.to_string());
                call.params.insert("forceStop".into(), "1".into());
                call.vm_task("qmshutdown", process::shut_down).ok()
            }
            (Wish::Migrate(target), ..) if target != vm.node => {
                call.params.insert("target".into(), target);
                call.params.insert("with-local-disks".into(), "1".into());
                call.vm_task("qmigrate", migration::run).ok()
            }
            _ => None,
        }
    });
}

/// Stores the resource, and has the manager bring the VM to its state.
pub(crate) fn manage(call: &Call, vmid: u32, mut resource: Map) {
    if resource.get("state").is_some_and(|state| state == "enabled") {
        resource.insert("state".into(), "started".into());
    }
    let started = resource.get("state").is_none_or(|state| state == "started");
    call.cluster().ha.insert(vmid, resource);
    carry_out_later(call, vmid, if started { Wish::Start } else { Wish::Stop(60) });
}
