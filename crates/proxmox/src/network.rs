//! A node's network interfaces.

use serde::Deserialize;
use slipway_api::Result;

use crate::loose::optional;
use crate::{Params, ProxmoxClient};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeInterface {
    pub iface: String,
    /// Only if the node's configuration states one.
    #[serde(deserialize_with = "optional")]
    pub mtu: Option<u32>,
}

impl ProxmoxClient {
    /// The bridges and VNets that the caller may use or audit.
    pub async fn bridges(&self, node: &str) -> Result<Vec<NodeInterface>> {
        self.get(&["nodes", node, "network"], Params::new().with("type", "any_bridge")).await
    }

    /// Without VNets.
    pub async fn node_interfaces(&self, node: &str) -> Result<Vec<NodeInterface>> {
        self.get(&["nodes", node, "network"], Params::new()).await
    }
}
