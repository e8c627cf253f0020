//! High availability, as far as it changes how a VM is started, stopped, moved and destroyed.

use serde_json::{Value, json};

use super::qemu::{migrate, power};
use crate::Version;
use crate::call::Call;
use crate::error::{ApiError, Result, fail};
use crate::model::sha1;
use crate::schema::{Map, split_list};

/// How long the HA manager takes to act on a request, in seconds.
const MANAGER_DELAY: f64 = 10.0;

/// What the manager is asked to do.
pub(super) enum Wish {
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
fn carry_out_later(call: &Call, vmid: u32, wish: Wish) {
    let root = Call::as_root(&call.server);
    call.server.spawn(async move {
        root.server.sleep(MANAGER_DELAY).await;
        let (vm, state) = {
            let cluster = root.cluster();
            (cluster.vms.get(&vmid).cloned()?, cluster.ha_state(vmid)?.to_owned())
        };
        let mut call = root.about(&vm.node, vmid);
        match (wish, state.as_str(), vm.is_running()) {
            (Wish::Start, "started", false) => call.vm_task("qmstart", power::start_vm).ok(),
            (Wish::Stop(seconds), "stopped" | "disabled", true) => {
                call.params.insert("timeout".into(), seconds.to_string());
                call.params.insert("forceStop".into(), "1".into());
                call.vm_task("qmshutdown", power::shut_down).ok()
            }
            (Wish::Migrate(target), ..) if target != vm.node => {
                call.params.insert("target".into(), target);
                call.params.insert("with-local-disks".into(), "1".into());
                call.vm_task("qmigrate", migrate::run).ok()
            }
            _ => None,
        }
    });
}

/// Stores the resource, and has the manager bring the VM to its state.
pub(super) fn manage(call: &Call, vmid: u32, mut resource: Map) {
    if resource.get("state").is_some_and(|state| state == "enabled") {
        resource.insert("state".into(), "started".into());
    }
    let started = resource.get("state").is_none_or(|state| state == "started");
    call.cluster().ha.insert(vmid, resource);
    carry_out_later(call, vmid, if started { Wish::Start } else { Wish::Stop(60) });
}

fn vmid(call: &Call) -> Result<u32> {
    let sid = call.text("sid");
    let vmid = sid.strip_prefix("vm:").unwrap_or(sid).parse();
    vmid.map_err(|_| ApiError::not_simulated(format_args!("HA resource '{sid}'")))
}

fn load(call: &Call) -> Result<(u32, Map)> {
    let vmid = vmid(call)?;
    match call.cluster().ha.get(&vmid) {
        Some(resource) => Ok((vmid, resource.clone())),
        None => fail!("no such resource 'vm:{vmid}'"),
    }
}

fn settings(call: &Call) -> Result<Map> {
    if call.get("group").is_some() && call.server.version == Version::V9 {
        fail!("invalid parameter 'group': ha groups have been migrated to rules");
    }
    let mut settings = call.params.clone();
    settings.retain(|name, _| !["sid", "type", "delete", "digest"].contains(&name.as_str()));
    Ok(settings)
}

fn digest(call: &Call) -> String {
    sha1(&json!(call.cluster().ha).to_string())
}

fn describe(call: &Call, vmid: u32, resource: &Map) -> Value {
    let mut entry = json!({ "sid": format!("vm:{vmid}"), "type": "vm", "digest": digest(call) });
    for (name, value) in resource {
        let number = value.parse::<u64>().ok().filter(|_| name != "comment");
        entry[name] = number.map_or_else(|| value.as_str().into(), Value::from);
    }
    entry
}

pub(super) fn list(call: &Call) -> Result<Value> {
    let resources = call.cluster().ha.clone();
    let wanted = resources.iter().filter(|_| call.get("type") != Some("ct"));
    Ok(wanted.map(|(&vmid, resource)| describe(call, vmid, resource)).collect())
}

pub(super) fn read(call: &Call) -> Result<Value> {
    let (vmid, resource) = load(call)?;
    Ok(describe(call, vmid, &resource))
}

pub(super) fn create(call: &Call) -> Result<Value> {
    let vmid = vmid(call)?;
    if !call.cluster().vms.contains_key(&vmid) {
        fail!("unable to find configuration file for VM {vmid} in cluster");
    }
    if load(call).is_ok() {
        fail!("create resource failed: resource ID 'vm:{vmid}' already defined");
    }
    manage(call, vmid, settings(call)?);
    Ok(Value::Null)
}

pub(super) fn update(call: &Call) -> Result<Value> {
    let (vmid, mut resource) = load(call)?;
    if call.get("digest").is_some_and(|given| given != digest(call)) {
        fail!("detected modified configuration - file changed by other user? Try again.");
    }
    resource.retain(|name, _| split_list(call.text("delete")).all(|deleted| deleted != name));
    resource.extend(settings(call)?);
    manage(call, vmid, resource);
    Ok(Value::Null)
}

pub(super) fn delete(call: &Call) -> Result<Value> {
    let vmid = vmid(call)?;
    match call.cluster().ha.remove(&vmid) {
        Some(_) => Ok(Value::Null),
        None => fail!("cannot delete service 'vm:{vmid}', not HA managed!"),
    }
}

pub(super) fn migrate(call: &Call) -> Result<Value> {
    let (vmid, _) = load(call)?;
    call.server.check_node(call.text("node"))?;
    carry_out_later(call, vmid, Wish::Migrate(call.text("node").into()));
    Ok(Value::Null)
}
