//! Whether a node has the bridges and CPUs that a VM is going to ask for. What we may not see of
//! the node is left to the server.

use slipway_api::{Kind, Result};
use slipway_proxmox::{Config, ProxmoxClient};

use crate::cluster::ProxmoxCluster;
use crate::config::{NIC_SLOTS, slots};
use crate::model::VmSpec;

const USUAL_MTU: u32 = 1500;

fn unless_denied<T>(listed: Result<Vec<T>>) -> Result<Vec<T>> {
    listed.or_else(|error| if error.kind == Kind::Denied { Ok(Vec::new()) } else { Err(error) })
}

/// Each card's slot and bridge.
fn bridges(config: &Config) -> impl Iterator<Item = (String, String)> {
    slots(NIC_SLOTS).filter_map(|slot| Some((slot.clone(), config.property(&slot, "bridge")?)))
}

/// The bridges of `config`, less any that its node lists. Those work without being listed.
pub(super) async fn unlisted_bridges(
    client: &ProxmoxClient,
    node: &str,
    config: &Config,
) -> Result<Vec<String>> {
    let listed = unless_denied(client.bridges(node).await)?;
    Ok(bridges_of(config).filter(|bridge| listed.iter().all(|it| it.iface != *bridge)).collect())
}

pub(super) fn bridges_of(config: &Config) -> impl Iterator<Item = String> {
    bridges(config).map(|(_, bridge)| bridge)
}

/// The `trusted` bridges are not looked for: a node can have one that it does not list.
pub(super) async fn lacking_bridge(
    client: &ProxmoxClient,
    node: &str,
    trusted: &[String],
    wanted: &Config,
) -> Result<Option<String>> {
    let new: Vec<_> = bridges(wanted).filter(|(_, bridge)| !trusted.contains(bridge)).collect();
    if new.is_empty() {
        return Ok(None);
    }
    let listed = unless_denied(client.bridges(node).await)?;
    let names: Vec<_> = listed.iter().map(|bridge| bridge.iface.as_str()).collect();
    let lacking = new.iter().find(|(_, bridge)| !names.is_empty() && !names.contains(&&**bridge));
    Ok(lacking.map(|(slot, bridge)| {
        format!(
            "{slot} needs the bridge {bridge:?}, which does not exist on {node} or is not \
             visible to the provider's credentials. Bridges on {node}: {}",
            names.join(", ")
        )
    }))
}

impl ProxmoxCluster {
    /// The node has stored what is `known`, and what the VM `runs_with` evidently fits.
    pub(super) async fn unfit_node(
        &self,
        node: &str,
        spec: &VmSpec,
        [known, runs_with]: [&Config; 2],
        wanted: &Config,
    ) -> Result<Option<String>> {
        let mut why = self.lacking_cpu_model(node, known, wanted).await?;
        if why.is_none() && spec.should_run() {
            why = self.lacking_cpus(node, runs_with, wanted).await?;
        }
        if why.is_none() && spec.should_run() {
            why = lacking_mtu(&self.client, node, runs_with, wanted).await?;
        }
        Ok(why)
    }
}

async fn lacking_mtu(
    client: &ProxmoxClient,
    node: &str,
    runs_with: &Config,
    wanted: &Config,
) -> Result<Option<String>> {
    for (slot, bridge) in
        bridges(wanted).filter(|(slot, _)| wanted.get(slot) != runs_with.get(slot))
    {
        let mtu = wanted.property(&slot, "mtu").and_then(|mtu| mtu.parse().ok()).unwrap_or(0);
        if mtu <= 1 || wanted.property(&slot, "model").as_deref() != Some("virtio") {
            continue;
        }
        let interfaces = unless_denied(client.node_interfaces(node).await)?;
        let Some(own) = interfaces.iter().find(|it| it.iface == bridge) else { continue };
        // A bridge that states none takes that of its ports.
        let of_ports = interfaces.iter().filter_map(|it| it.mtu).fold(USUAL_MTU, u32::max);
        let most = own.mtu.unwrap_or(of_ports);
        if mtu > most {
            return Ok(Some(format!(
                "{slot} has an MTU of {mtu}, but the bridge {bridge} on {node} allows only \
                 {most}"
            )));
        }
    }
    Ok(None)
}
