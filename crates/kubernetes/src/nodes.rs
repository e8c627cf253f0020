//! Reading, cordoning, draining and deleting Nodes.

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{EvictParams, ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use slipway_api::{Error, Kind, Result};
use slipway_version::Version;

use crate::{Kubernetes, is_missing, transient};

/// Marks a cordon as ours, so that a later apply lifts it and leaves an operator's alone.
pub const CORDON_MARK: &str = "slipway/cordoned";
const MIRROR_POD: &str = "kubernetes.io/config.mirror";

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

    /// One round of a drain: cordons a Node and evicts its pods. It fails, naming them, while any
    /// are left. With no other Node to take them, it does neither. A Node that is not Ready may
    /// never report that a pod has stopped, so there the eviction is enough.
    pub async fn evict_pods(&self, name: &str) -> Result<()> {
        let (nodes, client) = self.nodes().await?;
        let own = nodes.iter().find(|node| node.name_any() == name).filter(|_| nodes.len() > 1);
        let Some(own) = own else { return Ok(()) };
        if own.spec.as_ref().and_then(|spec| spec.unschedulable) != Some(true) {
            set_cordon(client.clone(), name, true).await?;
        }
        let on_node = ListParams::default().fields(&format!("spec.nodeName={name}"));
        let pods = Api::<Pod>::all(client.clone()).list(&on_node).await.map_err(transient)?;
        let (is_ready, mut left) = (NodeSummary::of(own).is_ready, Vec::new());
        for pod in pods.iter().filter(|pod| must_move(pod)) {
            let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
            let api = Api::<Pod>::namespaced(client.clone(), &namespace);
            let state = match pod.metadata.deletion_timestamp {
                Some(_) if !is_ready => continue,
                Some(_) => "is stopping".into(),
                None => match api.evict(&name, &EvictParams::default()).await {
                    Ok(_) => "is stopping".into(),
                    Err(error) if is_missing(&error) => continue,
                    Err(kube::Error::Api(refusal)) => {
                        // The causes name the PodDisruptionBudget.
                        let causes = refusal.details.iter().flat_map(|details| &details.causes);
                        let causes: Vec<_> = causes.map(|cause| cause.message.as_str()).collect();
                        format!("cannot be evicted: {} {}", refusal.message, causes.join(" "))
                    }
                    Err(error) => return Err(transient(error)),
                },
            };
            left.push(format!("pod {namespace}/{name} {state}"));
        }
        if left.is_empty() { Ok(()) } else { Err(Error::new(Kind::Unavailable, left.join("; "))) }
    }
}

async fn set_cordon(client: Client, name: &str, cordoned: bool) -> Result<()> {
    let patch = Patch::Merge(json!({
        "metadata": { "annotations": { CORDON_MARK: cordoned.then_some("true") } },
        "spec": { "unschedulable": cordoned.then_some(true) },
    }));
    Api::<Node>::all(client)
        .patch(name, &PatchParams::default(), &patch)
        .await
        .map(drop)
        .map_err(transient)
}

/// A DaemonSet's pod would come straight back, and a static or finished one has nowhere to go.
fn must_move(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    !matches!(phase, Some("Succeeded" | "Failed"))
        && !pod.annotations().contains_key(MIRROR_POD)
        && !pod.owner_references().iter().any(|owner| owner.kind == "DaemonSet")
}
