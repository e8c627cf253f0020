//! Lists the nodes, storages or bridges that exist, for an error about one that does not.

use slipway_api::Error;
use slipway_proxmox::Resources;

use super::handle::ProxmoxCluster;

/// Sorted and separated by commas, or `none`.
pub fn list_names<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = Vec::from_iter(names);
    names.sort_unstable();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

fn missing_from(listing: &Resources, node: &str) -> Option<String> {
    let names = Vec::from_iter(listing.nodes.iter().map(|it| it.node.as_str()));
    // Proxmox takes `localhost` for the node that answers.
    if names.is_empty() || names.contains(&node) || matches!(node, "" | "localhost") {
        return None;
    }
    Some(format!("the Proxmox cluster has no node {node:?}. Its nodes are {}", list_names(names)))
}

impl ProxmoxCluster {
    /// Says so if the cluster is known to have no such node. It sends a request only for a node
    /// that the last listing lacks, which may have joined since.
    pub async fn unknown_node(&self, node: &str) -> Option<String> {
        let cached = self.cached_listing().await?;
        missing_from(&cached, node)?;
        let fresh = self.listing(true).await.ok()?;
        missing_from(&fresh, node)
    }

    /// Adds the valid names to the server's refusal of a node, or of a storage or bridge on it.
    pub(crate) async fn with_valid_names(&self, node: &str, error: Error) -> Error {
        let says = |phrase: &str| error.message.contains(phrase);
        let lacks = |kind: &str| {
            let named = error.message.split_once(&format!("{kind} '"));
            let rest = named.and_then(|(_, rest)| rest.split_once('\''));
            rest.is_some_and(|(_, rest)| rest.starts_with(" does not exist"))
        };
        let valid = if says("hostname lookup '") || says("no such cluster node") {
            self.unknown_node(node).await
        } else if lacks("storage") {
            self.client.storages(node, None).await.ok().map(|storages| {
                let names = storages.iter().filter(|it| it.enabled).map(|it| it.storage.as_str());
                format!("Storages on {node}: {}", list_names(names))
            })
        } else if lacks("bridge") {
            self.client.bridges(node).await.ok().map(|bridges| {
                let names = bridges.iter().map(|it| it.iface.as_str());
                format!("Bridges on {node}: {}", list_names(names))
            })
        } else {
            None
        };
        match valid {
            Some(valid) => {
                let message = format!("{}\n{valid}", error.message);
                error.with_message(message)
            }
            None => error,
        }
    }
}
