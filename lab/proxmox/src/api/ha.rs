//! The resources of high availability.

use serde_json::{Value, json};

use super::qemu::ha_manager::{Wish, carry_out_later, manage};
use crate::Version;
use crate::call::Call;
use crate::error::{ApiError, Result, fail};
use crate::model::sha1;
use crate::schema::{Map, split_list};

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

/// A cluster on version 9 keeps its groups only until all of its nodes have been upgraded.
pub(super) fn groups(call: &Call) -> Result<Value> {
    if call.server.version == Version::V9 {
        fail!("cannot index groups: ha groups have been migrated to rules");
    }
    Ok(json!([]))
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
