//! The import of running workers.

use slipway_membership::NodeRole;
use slipway_plugin::{Context, Model, Result};

use super::NodePool;
use crate::Slipway;
use crate::apply::READY;
use crate::arguments::{PoolNetwork, PoolTalos};
use crate::handle::Handle;
use crate::import::{Found, cannot};

/// A worker does not have its cluster's keys, so the pool has no handle until its first plan.
pub(super) async fn import(id: &str, provider: &Slipway, cx: &Context) -> Result<NodePool> {
    let found = Found::read(id, NodeRole::Worker, provider, cx).await?;
    let leased = found.vms.iter().filter(|it| it.machine.mark.uses_dhcp);
    let network = match Vec::from_iter(leased.map(|it| it.machine.id.as_str())) {
        ids if ids.is_empty() => PoolNetwork {
            addresses: Some(found.addresses_without(None)),
            gateway: Some(found.gateway(cx)),
            dhcp: false,
        },
        ids if ids.len() == found.vms.len() => {
            PoolNetwork { addresses: None, gateway: None, dhcp: true }
        }
        ids => {
            return Err(cannot(format!(
                "only these VMs use DHCP: {}. Import them into a pool of their own",
                ids.join(", ")
            )));
        }
    };
    let talos =
        found.extensions().map(|it| PoolTalos { extensions: Some(it), ..PoolTalos::default() });
    let arguments = found.k3s_arguments();
    NodePool::from_fields([
        NodePool::CLUSTER.encode(&Handle::placeholder()),
        NodePool::NAME.encode(&found.name),
        NodePool::SIZE.encode(&(found.vms.len() as u32)),
        NodePool::MACHINE.encode(&Some(found.machine()?)),
        NodePool::GENERATION.encode(&found.generation()),
        NodePool::LABELS.encode(&arguments.labels),
        NodePool::TAINTS.encode(&arguments.taints),
        NodePool::TALOS.encode(&talos),
        NodePool::K3S.encode(&arguments.k3s.filter(|it| it.config.is_some())),
        NodePool::PROXMOX.encode(&Some(found.proxmox())),
        NodePool::NETWORK.encode(&Some(network)),
        NodePool::STATUS.encode(&Some(READY.into())),
        NodePool::NODES.encode(&Some(found.remember(cx))),
        NodePool::IMPORTED.encode(&Some(found.imported.text())),
    ])
}
