//! Storages and their content.

use serde_json::{Value, json};

use super::volumes::NewDisk;
use crate::call::Call;
use crate::error::{ApiError, Result, fail};
use crate::model::{GIB, merged, sha1};
use crate::schema::{parse_size, split_list};
use crate::{BootSource, Storage, StorageKind};

/// Only reported. Every storage is thin, and none fills up.
const CAPACITY: u64 = 4096 * GIB;

fn used(call: &Call, storage: &Storage, node: &str) -> u64 {
    let volumes = call.cluster().volumes_on(storage, node);
    volumes.iter().filter_map(|(_, _, volume)| volume.bytes_on_disk()).sum()
}

fn describe(call: &Call, storage: &Storage) -> Value {
    let is_active = call.activate(storage).is_ok();
    let (total, used) =
        if is_active { (CAPACITY, used(call, storage, &call.node)) } else { (0, 0) };
    json!({
        "type": storage.type_name(), "content": storage.content.join(","),
        "active": u8::from(is_active), "enabled": u8::from(storage.is_on(&call.node)),
        "shared": u8::from(storage.is_shared()), "total": total, "used": used,
        "avail": total.saturating_sub(used),
    })
}

/// An entry of `/cluster/resources`.
pub(super) fn resource(call: &Call, storage: &Storage, node: &str) -> Value {
    let is_dead = call.cluster().dead_nodes.contains(node);
    let is_silent = is_dead || call.cluster().silent_storages.contains(&storage.id);
    let status = if is_silent { "unknown" } else { "available" };
    json!({
        "id": format!("storage/{node}/{}", storage.id), "type": "storage", "storage": storage.id,
        "node": node, "status": status, "plugintype": storage.type_name(),
        "content": storage.content.join(","), "shared": u8::from(storage.is_shared()),
        "maxdisk": CAPACITY, "disk": used(call, storage, node),
    })
}

/// The storage's section of `storage.cfg`.
pub(super) fn config(call: &Call) -> Result<Value> {
    let storage = call.server.storage(call.text("storage"))?;
    let mut config = match storage.kind {
        StorageKind::Directory => json!({ "path": storage.root() }),
        StorageKind::LvmThin => json!({ "vgname": "pve", "thinpool": "data" }),
        StorageKind::Nfs => json!({
            "path": storage.root(), "server": call.server.address.to_string(),
            "export": format!("/srv/{}", storage.id),
        }),
    };
    if storage.is_shared() {
        config["shared"] = 1.into();
    }
    if let Some(nodes) = &storage.nodes {
        config["nodes"] = nodes.join(",").into();
    }
    let common = json!({
        "storage": storage.id, "type": storage.type_name(), "content": storage.content.join(","),
        "digest": sha1(&format!("{:?}", call.server.layout.storages)),
    });
    Ok(merged(config, common))
}

pub(super) fn list(call: &Call) -> Value {
    let wanted = |storage: &&Storage| {
        let path = format!("/storage/{}", storage.id);
        call.require(&path, &["Datastore.Audit", "Datastore.AllocateSpace"]).is_ok()
            && call.get("storage").is_none_or(|id| id == storage.id)
            && (storage.is_on(&call.node)
                || !(call.flag("enabled") || call.get("content").is_some()))
            && call.get("content").is_none_or(|list| split_list(list).any(|c| storage.holds(c)))
            && call.get("target").is_none_or(|node| {
                node == call.node || (storage.is_shared() && storage.is_on(node))
            })
    };
    let entry = |storage: &Storage| {
        let fraction = used(call, storage, &call.node) as f64 / CAPACITY as f64;
        let mut entry = json!({ "storage": storage.id, "used_fraction": fraction });
        if call.flag("format") {
            let all = json!({ "raw": 1, "qcow2": 1, "vmdk": 1 });
            let formats = if storage.has_files() { all } else { json!({ "raw": 1 }) };
            entry["format"] = json!([formats, "raw"]);
        }
        merged(describe(call, storage), entry)
    };
    call.server.layout.storages.iter().filter(wanted).map(entry).collect()
}

pub(super) fn status(call: &Call) -> Result<Value> {
    Ok(describe(call, call.server.storage(call.text("storage"))?))
}

pub(super) fn content(call: &Call) -> Result<Value> {
    let storage = call.server.storage(call.text("storage"))?;
    call.activate(storage)?;
    let volumes = call.cluster().volumes_on(storage, &call.node);
    let entries = volumes.into_iter().filter_map(|(volid, name, volume)| {
        let wanted = storage.holds(name.content)
            && call.get("content").is_none_or(|content| content == name.content)
            && (call.vmid == 0 || name.owner == Some(call.vmid))
            && call.about(&call.node, 0).check_volume_access(&volid).is_ok();
        let mut entry = json!({
            "volid": volid, "content": name.content, "format": name.format, "ctime": volume.created,
            "size": volume.bytes_on_disk().unwrap_or(volume.size),
        });
        if let Some(owner) = name.owner {
            entry["vmid"] = owner.into();
        }
        wanted.then_some(entry)
    });
    Ok(entries.collect())
}

pub(super) async fn allocate(call: &Call) -> Result<Value> {
    let storage = call.server.storage(call.text("storage"))?;
    let (file_name, size) = (call.text("filename"), call.text("size"));
    let (name, format) = match file_name.rsplit_once('.') {
        Some((name, format @ ("raw" | "qcow2" | "vmdk"))) if storage.has_files() => (name, format),
        _ if storage.has_files() => fail!("unable to parse volume filename '{file_name}'"),
        _ => (file_name, call.get("format").unwrap_or("raw")),
    };
    if let Some(other) = call.get("format").filter(|&other| other != format) {
        return Err(ApiError::parameter(
            "format",
            format!("different storage formats ({other} != {format})"),
        ));
    }
    if !storage.has_files() && !name.starts_with(&format!("vm-{}-", call.vmid)) {
        fail!("illegal name '{name}' - should be 'vm-{}-*'", call.vmid);
    }
    let unit = if size.ends_with(['M', 'G']) { "" } else { "K" };
    let size = parse_size(&format!("{size}{unit}")).unwrap_or_default();
    let (owner, name, origin) = (call.vmid, Some(name.into()), BootSource::Blank);
    Ok(call.allocate(NewDisk { storage, owner, name, format, size, origin }).await?.into())
}

/// The `volume` parameter may leave out the storage.
fn volume_id(call: &Call) -> Result<String> {
    let (storage, volume) = (call.text("storage"), call.text("volume"));
    match volume.split_once(':') {
        None => Ok(format!("{storage}:{volume}")),
        Some((named, _)) if named == storage => Ok(volume.into()),
        Some((named, _)) => Err(ApiError::parameter(
            "volume",
            format!("storage ID mismatch ({named} != {storage})\n"),
        )),
    }
}

pub(super) fn volume(call: &Call) -> Result<Value> {
    let volid = volume_id(call)?;
    call.check_volume_access(&volid)?;
    let (storage, name) = call.parse_volume(&volid)?;
    if storage.has_files() && call.find_volume(&volid).is_none() {
        fail!("volume_size_info on '{volid}' failed - no format");
    }
    let volume = call.existing_volume(&volid)?;
    let format =
        if ["qcow2", "vmdk"].contains(&name.format.as_str()) { &name.format } else { "raw" };
    let used = volume.bytes_on_disk().unwrap_or(0);
    Ok(json!({ "path": storage.path(&name), "size": volume.size, "used": used, "format": format }))
}

/// Does not check whether a VM uses the volume.
pub(super) async fn delete(call: &Call) -> Result<Value> {
    let volid = volume_id(call)?;
    let (storage, name) = call.parse_volume(&volid)?;
    call.require(&format!("/storage/{}", storage.id), &["Datastore.Allocate"])?;
    let owner = name.owner.map(|vmid| format!("{vmid}@")).unwrap_or_default();
    let task = call.spawn("imgdel", &format!("{owner}{}", storage.id), |call| async move {
        call.work().await?;
        call.free(&volid).await?;
        call.log(format!("Removed volume '{volid}'"));
        Ok(())
    });
    call.await_briefly(&task, call.number("delay")).await
}
