//! What a restored cluster needs from the nodes that outlived it.

use futures_util::future::join_all;
use k8s_openapi::api::core::v1::Node;
use slipway_api::Result;
use slipway_kubernetes::NodeSummary;
use slipway_membership::{NodeRole, Work};

use super::TalosDistribution;
use crate::TalosAddress;

impl TalosDistribution {
    /// A kubelet's caches are ahead of the restored etcd, and it registers only as it starts. So
    /// its Node would stay as the snapshot has it, or missing.
    pub(super) async fn restart_kubelets(&self, work: &Work) -> Result<()> {
        let connection = self.route().configured().await?;
        let (nodes, _) = self.client()?.nodes().await?;
        let mut machines: Vec<_> = nodes.iter().map(name_and_addresses).collect();
        for (name, addresses) in connection.discovered(NodeRole::Worker).await? {
            match machines.iter_mut().find(|(_, own)| own.iter().any(|it| addresses.contains(it))) {
                Some((_, own)) => own.extend(addresses),
                None => machines.push((name, addresses)),
            }
        }
        let is_declared = |it: &TalosAddress| self.target.control_planes.contains(it);
        machines.retain(|(_, addresses)| !addresses.iter().any(is_declared));

        let restart = async |(name, addresses): &(String, Vec<TalosAddress>)| {
            for address in addresses {
                let Ok(node) = self.route().onward_to(address).configured().await else { continue };
                let is_worker = node.role().await.is_ok_and(|role| role == NodeRole::Worker);
                if !is_worker || node.restart_kubelet().await.is_ok() {
                    return;
                }
            }
            work.warn(format!(
                "The restored snapshot contains Node {name}, but its machine is unreachable. If \
                 the machine no longer exists, run `kubectl delete node {name}`. Otherwise, run \
                 `talosctl service kubelet restart` against the machine once it is reachable."
            ));
        };
        join_all(machines.iter().map(restart)).await;
        Ok(())
    }
}

fn name_and_addresses(node: &Node) -> (String, Vec<TalosAddress>) {
    let addresses = NodeSummary::of(node).addresses.into_iter();
    let ips = addresses.filter_map(|it| it.parse::<std::net::IpAddr>().ok());
    (node.metadata.name.clone().unwrap_or_default(), ips.map(TalosAddress::from).collect())
}
