//! Resource pools.

use serde_json::{Value, json};

use super::{cluster, storage};
use crate::Version;
use crate::call::Call;
use crate::error::{Result, fail};
use crate::model::Pool;
use crate::schema::split_list;

fn load(call: &Call) -> Result<(&str, Pool)> {
    let id = call.text("poolid");
    match call.cluster().pools.get(id) {
        Some(pool) => Ok((id, pool.clone())),
        None => fail!("pool '{id}' does not exist"),
    }
}

fn summary(id: &str, pool: &Pool) -> Value {
    match &pool.comment {
        Some(comment) => json!({ "poolid": id, "comment": comment }),
        None => json!({ "poolid": id }),
    }
}

pub(super) fn list(call: &Call) -> Result<Value> {
    if call.get("poolid").is_some() {
        return Ok(json!([read(call)?]));
    }
    let pools = call.cluster().pools.clone();
    let visible = pools.iter().filter(|(id, _)| call.has(&format!("/pool/{id}"), "Pool.Audit"));
    Ok(visible.map(|(id, pool)| summary(id, pool)).collect())
}

pub(super) fn read(call: &Call) -> Result<Value> {
    let (id, pool) = load(call)?;
    let vms = pool.vms.iter().filter_map(|&vmid| cluster::vm_entry(call, vmid));
    let storages = pool.storages.iter().filter_map(|id| call.server.storage(id).ok());
    let members = vms.chain(storages.map(|store| storage::resource(call, store, &call.node)));
    let mut reply = summary(id, &pool);
    reply["members"] = members
        .filter(|member| call.get("type").is_none_or(|kind| member["type"] == kind))
        .collect();
    Ok(reply)
}

fn comment(call: &Call) -> Option<String> {
    call.get("comment").filter(|text| !text.is_empty()).map(String::from)
}

/// Pools are kept in the file of users.
fn lock_users(call: &Call, action: &str) -> Result<()> {
    let locked = call.check_cluster_lock("file-user_cfg");
    locked.map_err(|error| error.prefixed(format_args!("{action} failed: ")))
}

pub(super) fn create(call: &Call) -> Result<Value> {
    let id = call.text("poolid");
    lock_users(call, "create pool")?;
    let mut cluster = call.cluster();
    if cluster.pools.contains_key(id) {
        fail!("create pool failed: pool '{id}' already exists");
    }
    let (parent, leaf) = id.rsplit_once('/').unwrap_or(("", id));
    if !parent.is_empty() && !cluster.pools.contains_key(parent) {
        fail!("create pool failed: parent '{parent}' of pool '{id}' does not exist");
    }
    if call.server.version == Version::V9 && !leaf.starts_with(|c: char| c.is_ascii_alphabetic()) {
        fail!("create pool failed: pool name must start with a letter");
    }
    cluster.pools.insert(id.into(), Pool { comment: comment(call), ..Pool::default() });
    Ok(Value::Null)
}

pub(super) fn update(call: &Call) -> Result<Value> {
    lock_users(call, "update pools")?;
    change(call).map_err(|error| error.prefixed("update pools failed: "))?;
    Ok(Value::Null)
}

/// Checks everything before it changes anything.
fn change(call: &Call) -> Result<()> {
    let (id, pool) = load(call)?;
    let removing = call.flag("delete");
    let check_membership = |member: String, is_member| match (removing, is_member) {
        (true, false) => fail!("{member} is not a pool member"),
        (false, true) => fail!("{member} is already a pool member"),
        _ => Ok(()),
    };
    let vmids: Vec<u32> = split_list(call.text("vms")).filter_map(|id| id.parse().ok()).collect();
    for &vmid in &vmids {
        call.require(&format!("/vms/{vmid}"), &["Permissions.Modify", "VM.Allocate"])?;
        check_membership(format!("VM {vmid}"), pool.vms.contains(&vmid))?;
        let other = call.cluster().pool_of(vmid).filter(|_| !removing);
        if let Some(other) = other {
            if !call.flag("allow-move") {
                fail!("VM {vmid} belongs already to pool '{other}' and 'allow-move' is not set");
            }
            call.require(&format!("/pool/{other}"), &["Pool.Allocate"])?;
        }
    }
    for store in split_list(call.text("storage")) {
        call.require(&format!("/storage/{store}"), &["Permissions.Modify", "Datastore.Allocate"])?;
        check_membership(format!("Storage '{store}'"), pool.storages.contains(store))?;
    }

    let mut cluster = call.cluster();
    for vmid in vmids {
        cluster.set_pool(vmid, Some(id).filter(|_| !removing));
    }
    let Some(pool) = cluster.pools.get_mut(id) else { fail!("pool '{id}' does not exist") };
    for store in split_list(call.text("storage")) {
        if removing {
            pool.storages.remove(store);
        } else {
            pool.storages.insert(store.into());
        }
    }
    if call.get("comment").is_some() {
        pool.comment = comment(call);
    }
    Ok(())
}

pub(super) fn delete(call: &Call) -> Result<Value> {
    lock_users(call, "delete pool")?;
    let (id, pool) = load(call).map_err(|error| error.prefixed("delete pool failed: "))?;
    let mut cluster = call.cluster();
    let children = cluster.pools.keys().filter(|other| other.starts_with(&format!("{id}/")));
    let vms = pool.vms.iter().filter(|vmid| cluster.vms.contains_key(vmid));
    let member = (children.map(|child| format!("pool '{child}'")))
        .chain(vms.map(|vmid| format!("VM {vmid}")))
        .chain(pool.storages.iter().map(|store| format!("storage '{store}'")))
        .next();
    if let Some(member) = member {
        fail!("delete pool failed: pool '{id}' is not empty (contains {member})");
    }
    cluster.pools.remove(id);
    Ok(Value::Null)
}
