//! Reading, cordoning, patching and deleting Nodes.

use k8s_openapi::api::core::v1::Node;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use slipway_api::{Error, Kind, Result};
use slipway_version::Version;

use crate::{Kubernetes, is_missing, transient};

/// Marks a cordon as ours, so that a later apply lifts it and leaves an operator's alone.
pub const CORDON_MARK: &str = "slipway/cordoned";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NodeSummary {
    pub is_ready: bool,
    pub addresses: Vec<String>,
    pub is_cordoned_by_us: bool,
    pub kubelet: Option<Version>,
}

impl NodeSummary {
    pub fn of(node: &Node) -> Self {
        let status = node.status.clone().unwrap_or_default();
        let mut conditions = status.conditions.into_iter().flatten();
        Self {
            is_ready: conditions.any(|it| it.type_ == "Ready" && it.status == "True"),
            addresses: status.addresses.into_iter().flatten().map(|it| it.address).collect(),
            is_cordoned_by_us: node.annotations().contains_key(CORDON_MARK),
            kubelet: status.node_info.and_then(|info| Version::of(&info.kubelet_version)),
        }
    }

    /// A Node that is Ready elsewhere is another machine's, which may have taken the name since.
    pub fn may_be_at(&self, address: &str) -> bool {
        !self.is_ready || self.addresses.iter().any(|own| own == address)
    }
}

impl Kubernetes {
    /// A Node, and a client whose server is up and reaches its datastore.
    pub async fn find_node(&self, name: &str) -> Result<(Option<Node>, Client)> {
        self.read(|client| async { Api::<Node>::all(client).get_opt(name).await }).await
    }

    pub async fn nodes(&self) -> Result<(Vec<Node>, Client)> {
        let all = ListParams::default();
        self.read(|client| async { Ok(Api::<Node>::all(client).list(&all).await?.items) }).await
    }

    /// Succeeds only once the Node is gone. k3s puts finalizers on each, and the controller that
    /// lifts them may first have to be elected.
    pub async fn delete_node(&self, name: &str) -> Result<()> {
        let (_, client) = self.find_node(name).await?;
        let staying = match Api::<Node>::all(client).delete(name, &Default::default()).await {
            Err(error) if is_missing(&error) => None,
            reply => reply.map_err(transient)?.left(),
        };
        match staying.as_ref().map(Node::finalizers) {
            None | Some([]) => Ok(()),
            Some(finalizers) => Err(Error::new(
                Kind::Unavailable,
                format!(
                    "Node {name} is deleted, but waits for its finalizers: {}",
                    finalizers.join(", ")
                ),
            )),
        }
    }

    /// Lifts only a cordon that has our mark.
    pub async fn uncordon(&self, name: &str) -> Result<()> {
        match self.find_node(name).await? {
            (Some(node), client) if node.annotations().contains_key(CORDON_MARK) => {
                set_cordon(client, name, false).await
            }
            _ => Ok(()),
        }
    }

    /// Sends a merge patch.
    pub async fn patch_node(&self, name: &str, patch: &Value) -> Result<()> {
        patch_node(self.find_node(name).await?.1, name, patch).await
    }
}

pub(crate) async fn set_cordon(client: Client, name: &str, cordoned: bool) -> Result<()> {
    let patch = json!({
        "metadata": { "annotations": { CORDON_MARK: cordoned.then_some("true") } },
        "spec": { "unschedulable": cordoned.then_some(true) },
    });
    patch_node(client, name, &patch).await
}

async fn patch_node(client: Client, name: &str, patch: &Value) -> Result<()> {
    let (nodes, patch) = (Api::<Node>::all(client), Patch::Merge(patch));
    nodes.patch(name, &PatchParams::default(), &patch).await.map(drop).map_err(transient)
}
