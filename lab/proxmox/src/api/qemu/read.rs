//! Reading a VM's config and status.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::call::Call;
use crate::error::Result;
use crate::model::{Vm, merged};
use crate::{Nic, Version};

pub(super) const HIDDEN: &str = "**********";

fn shown(call: &Call, key: &str, value: &str) -> Value {
    match (key, value.parse::<u64>()) {
        ("cipassword", _) => HIDDEN.into(),
        // It became a property string with qemu-server 8.0.8, which 8.1 shipped.
        ("memory", Ok(mib)) if call.server.version == Version::V8_0 => mib.into(),
        _ => call.schema().config_json(key, value),
    }
}

/// Pending values show as if they were in force, unless `current` is set.
pub(crate) fn config(call: &Call) -> Result<Value> {
    let vm = call.vm()?;
    let mut config = vm.config.clone();
    if let Some(name) = call.get("snapshot") {
        config = vm.snapshot(name)?.config.clone();
    } else if !call.flag("current") {
        config.extend(vm.pending.clone());
        config.retain(|key, _| !vm.pending_delete.contains_key(key));
    }
    config.insert("digest".into(), vm.digest());
    Ok(config.iter().map(|(key, value)| (key, shown(call, key, value))).collect())
}

pub(crate) fn pending(call: &Call) -> Result<Value> {
    let vm = call.vm()?;
    let keys: BTreeSet<_> = vm.config.keys().chain(vm.pending.keys()).collect();
    let rows = keys.into_iter().map(|key| {
        let mut row = json!({ "key": key });
        for (column, values) in [("value", &vm.config), ("pending", &vm.pending)] {
            if let Some(value) = values.get(key) {
                row[column] = shown(call, key, value);
            }
        }
        if let Some(&force) = vm.pending_delete.get(key) {
            row["delete"] = (1 + u8::from(force)).into();
        }
        row
    });
    Ok(rows.chain([json!({ "key": "digest", "value": vm.digest() })]).collect())
}

fn summary(call: &Call, vmid: u32, vm: &Vm, full: bool) -> Value {
    let mut status = merged(vm.statistics(vmid), json!({ "vmid": vmid }));
    if let Some(fields) = status.as_object_mut() {
        let cpus = fields.remove("maxcpu").unwrap_or_default();
        fields.insert("cpus".into(), cpus);
        fields.retain(|key, value| key != "template" || *value == 1);
    }
    for key in ["lock", "tags"] {
        if let Some(value) = vm.get(key) {
            status[key] = value.into();
        }
    }
    if call.server.version == Version::V9 {
        status["memhost"] = 0.into();
    }
    if vm.is_running() {
        status["pid"] = (u64::from(vmid) + u64::from(vm.starts)).into();
    }
    if full {
        status["qmpstatus"] = status["status"].clone();
    }
    status
}

pub(crate) fn status(call: &Call) -> Result<Value> {
    let vm = call.vm()?;
    let mut status = summary(call, call.vmid, &vm, true);
    status["ha"] = match call.cluster().ha_state(call.vmid) {
        Some(state) if state != "ignored" => json!({ "managed": 1, "state": state }),
        _ => json!({ "managed": 0 }),
    };
    if let Some(power) = &vm.power {
        let traffic = |nic: &Nic| {
            let tap = format!("tap{}i{}", call.vmid, nic.slot.trim_start_matches("net"));
            (tap, json!({ "netin": 0, "netout": 0 }))
        };
        if !power.spec.nics.is_empty() {
            status["nics"] = power.spec.nics.iter().map(traffic).collect();
        }
        for resource in
            ["cpu", "io", "memory"].iter().filter(|_| call.server.version == Version::V9)
        {
            status[format!("pressure{resource}some")] = 0.into();
            status[format!("pressure{resource}full")] = 0.into();
        }
    }
    if vm.has_agent() {
        status["agent"] = 1.into();
    }
    Ok(status)
}

pub(crate) fn list(call: &Call) -> Value {
    let vms = call.cluster().vms.clone();
    vms.iter()
        .filter(|(vmid, vm)| vm.node == call.node && call.has(&format!("/vms/{vmid}"), "VM.Audit"))
        .map(|(&vmid, vm)| summary(call, vmid, vm, call.flag("full")))
        .collect()
}
