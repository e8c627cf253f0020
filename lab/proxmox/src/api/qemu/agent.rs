//! The guest agent.

use serde_json::{Value, json};

use crate::call::Call;
use crate::error::{Result, fail};
use crate::{GuestOs, GuestSpec, Interface};

/// How long the server waits for a silent agent, in seconds.
const PING_TIMEOUT: f64 = 3.0;

async fn ask(call: &Call) -> Result<(GuestSpec, Vec<Interface>)> {
    let vm = call.vm()?;
    if vm.get("agent").is_none() {
        fail!("No QEMU guest agent configured");
    }
    let enabled = vm.has_agent();
    let Some(power) = vm.power else { fail!("VM {} is not running", call.vmid) };
    if enabled
        && power.os == GuestOs::Running
        && let Some(interfaces) = call.server.guests.agent(&power.spec).await
    {
        return Ok((power.spec, interfaces));
    }
    call.server.sleep(PING_TIMEOUT).await;
    fail!("QEMU guest agent is not running")
}

pub(crate) async fn ping(call: &Call) -> Result<Value> {
    ask(call).await?;
    Ok(json!({ "result": {} }))
}

pub(crate) async fn host_name(call: &Call) -> Result<Value> {
    Ok(json!({ "result": { "host-name": ask(call).await?.0.name } }))
}

pub(crate) async fn interfaces(call: &Call) -> Result<Value> {
    let describe = |interface: Interface| {
        let mut entry = json!({ "name": interface.name, "hardware-address": interface.mac });
        let addresses = interface.addresses.iter().map(|net| {
            let kind = if net.addr().is_ipv4() { "ipv4" } else { "ipv6" };
            json!({ "ip-address": net.addr().to_string(), "ip-address-type": kind, "prefix": net.prefix_len() })
        });
        let counters = ["bytes", "packets", "errs", "dropped"];
        let counters =
            counters.iter().flat_map(|name| [format!("rx-{name}"), format!("tx-{name}")]);
        entry["statistics"] = counters.map(|name| (name, 0)).collect();
        if !interface.addresses.is_empty() {
            entry["ip-addresses"] = addresses.collect();
        }
        entry
    };
    Ok(json!({ "result": ask(call).await?.1.into_iter().map(describe).collect::<Value>() }))
}
