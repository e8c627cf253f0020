//! The cluster and its nodes.

use serde_json::{Value, json};

use super::storage;
use crate::Version;
use crate::call::Call;
use crate::error::{ApiError, Result};
use crate::model::{GIB, NODE_CPUS, merged};

const UPTIME: u64 = 86_400;

pub(super) fn version(call: &Call) -> Value {
    let release = call.server.version.release();
    json!({ "release": release, "version": format!("{release}.1"), "repoid": "0000000000000000" })
}

/// Reserves nothing, and ignores permissions.
pub(super) fn next_id(call: &Call) -> Result<Value> {
    let cluster = call.cluster();
    let is_free = |vmid: &u32| !cluster.vms.contains_key(vmid);
    let wanted = if call.vmid == 0 { 100..=u32::MAX } else { call.vmid..=call.vmid };
    let free = wanted.into_iter().find(is_free).map(|vmid| vmid.to_string().into());
    free.ok_or_else(|| ApiError::parameter("vmid", format!("VM {} already exists", call.vmid)))
}

fn is_online(call: &Call, node: &str) -> bool {
    !call.cluster().dead_nodes.contains(node)
}

/// The memory in use is as old as the statistics. A node that is down keeps its capacities.
fn node_entry(call: &Call, node: &str) -> Value {
    let online = is_online(call, node);
    let entry = json!({
        "id": format!("node/{node}"), "type": "node", "node": node, "level": "",
        "status": if online { "online" } else { "offline" },
    });
    if !call.has(&format!("/nodes/{node}"), "Sys.Audit") {
        return entry;
    }
    let cluster = call.cluster();
    let capacities =
        json!({ "maxcpu": NODE_CPUS, "maxmem": cluster.total_memory(node), "maxdisk": 100 * GIB });
    let entry = merged(entry, capacities);
    if !online {
        return entry;
    }
    let mem = cluster.listed_memory(node);
    merged(entry, json!({ "uptime": UPTIME, "cpu": 0.01, "mem": mem, "disk": 4 * GIB }))
}

pub(super) fn nodes(call: &Call) -> Value {
    let entry = |node: &String| {
        // Only the first node has a certificate, so the name stands in for each.
        let hash = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, node.as_bytes());
        let pairs: Vec<_> = hash.as_ref().iter().map(|byte| format!("{byte:02X}")).collect();
        merged(node_entry(call, node), json!({ "ssl_fingerprint": pairs.join(":") }))
    };
    call.server.layout.nodes.iter().map(entry).collect()
}

fn node_resource(call: &Call, node: &str) -> Value {
    let mut entry = merged(node_entry(call, node), json!({ "cgroup-mode": 2 }));
    if call.cluster().has_ha_manager {
        entry["hastate"] = if is_online(call, node) { "online" } else { "unknown" }.into();
    }
    entry
}

/// The node is current. The name, status and template flag are as old as the statistics.
pub(super) fn vm_entry(call: &Call, vmid: u32) -> Option<Value> {
    let cluster = call.cluster();
    let node = &cluster.vms.get(&vmid)?.node;
    let entry = json!({
        "id": format!("qemu/{vmid}"), "type": "qemu", "vmid": vmid, "node": node, "status": "unknown",
    });
    Some(merged(entry, cluster.statistics.get(&vmid).cloned().unwrap_or_default()))
}

fn vm_resource(call: &Call, vmid: u32) -> Option<Value> {
    let mut entry =
        vm_entry(call, vmid).filter(|_| call.has(&format!("/vms/{vmid}"), "VM.Audit"))?;
    if call.server.version == Version::V9 && entry["status"] != "unknown" {
        entry["memhost"] = 0.into();
    }
    let pool = call.cluster().pool_of(vmid);
    if let Some(pool) = pool.filter(|pool| call.has(&format!("/pool/{pool}"), "Pool.Audit")) {
        entry["pool"] = pool.into();
    }
    let cluster = call.cluster();
    for key in ["lock", "tags"] {
        if let Some(value) = cluster.vms.get(&vmid)?.get(key) {
            entry[key] = value.into();
        }
    }
    if let Some(state) = cluster.ha_state(vmid) {
        entry["hastate"] = state.into();
    }
    Some(entry)
}

pub(super) fn resources(call: &Call) -> Value {
    let wants = |kind| call.get("type").is_none_or(|wanted| wanted == kind);
    let layout = &call.server.layout;
    let mut entries = Vec::new();
    if call.get("type").is_none() {
        let pools: Vec<_> = call.cluster().pools.keys().cloned().collect();
        let visible = pools.iter().filter(|id| call.has(&format!("/pool/{id}"), "Pool.Audit"));
        entries.extend(
            visible.map(|id| json!({ "id": format!("/pool/{id}"), "type": "pool", "pool": id })),
        );
    }
    if wants("vm") {
        let vmids: Vec<_> = call.cluster().vms.keys().copied().collect();
        entries.extend(vmids.into_iter().filter_map(|vmid| vm_resource(call, vmid)));
    }
    if wants("node") {
        entries.extend(layout.nodes.iter().map(|node| node_resource(call, node)));
    }
    for store in layout.storages.iter().filter(|_| wants("storage")) {
        if call.has(&format!("/storage/{}", store.id), "Datastore.Audit") {
            entries.extend(
                layout
                    .nodes
                    .iter()
                    .filter(|node| store.is_on(node))
                    .map(|node| storage::resource(call, store, node)),
            );
        }
    }
    entries.into()
}

pub(super) fn status(call: &Call) -> Value {
    let server = &call.server;
    let cluster = json!({
        "id": "cluster", "type": "cluster", "name": "lab", "version": 1,
        "nodes": server.layout.nodes.len(), "quorate": u8::from(server.check_quorum().is_ok()),
    });
    let nodes = server.layout.nodes.iter().zip(1..).map(|(node, number)| {
        json!({
            "id": format!("node/{node}"), "type": "node", "name": node, "nodeid": number, "level": "",
            "ip": server.address_of(node).to_string(), "local": u8::from(number == 1),
            "online": u8::from(is_online(call, node)),
        })
    });
    std::iter::once(cluster).chain(nodes).collect()
}

pub(super) fn node_status(call: &Call) -> Value {
    let kernel = call.server.version.kernel();
    let cluster = call.cluster();
    let (total, used) = (cluster.total_memory(&call.node), cluster.used_memory(&call.node));
    json!({
        "uptime": UPTIME, "cpu": 0.01, "loadavg": ["0.01", "0.01", "0.01"], "kversion": format!("Linux {kernel}"),
        "pveversion": format!("pve-manager/{}.1/0000000000000000", call.server.version.release()),
        "cpuinfo": { "cpus": NODE_CPUS, "cores": NODE_CPUS / 2, "sockets": 1, "model": "Simulated CPU" },
        "memory": { "total": total, "used": used, "free": total - used },
        "rootfs": { "total": 100 * GIB, "used": 4 * GIB, "free": 96 * GIB, "avail": 96 * GIB },
    })
}

pub(super) fn cpu_models() -> Value {
    let entry = |(name, vendor)| json!({ "name": name, "vendor": vendor, "custom": 0 });
    crate::schema::cpu_models().map(entry).collect()
}

pub(super) fn network(call: &Call) -> Value {
    let wanted = call.get("type").is_none_or(|kind| {
        ["bridge", "any_bridge", "any_local_bridge", "include_sdn"].contains(&kind)
    });
    let visible = |bridge: &&String| {
        let path = format!("/sdn/zones/localnetwork/{bridge}");
        wanted && call.require(&path, &["SDN.Audit", "SDN.Use"]).is_ok()
    };
    let entry = |bridge: &String| {
        let entry = json!({ "iface": bridge, "type": "bridge", "active": 1, "autostart": 1 });
        if call.server.layout.bridges.first() != Some(bridge) {
            return merged(entry, json!({ "method": "manual" }));
        }
        let address = call.server.address_of(&call.node).to_string();
        let settings = json!({
            "method": "static", "address": address, "netmask": "24", "cidr": format!("{address}/24"),
            "gateway": call.server.address.to_string(),
        });
        merged(entry, settings)
    };
    call.server.layout.bridges.iter().filter(visible).map(entry).collect()
}
