//! What the executor asks of Kubernetes.

use async_trait::async_trait;
use slipway_kubernetes::{Kubernetes, NodeSummary};

use crate::Failure;

/// [`Kubernetes`], or a model of it in tests.
#[async_trait]
pub trait NodeApi: Send + Sync {
    async fn node(&self, name: &str) -> Result<Option<NodeSummary>, Failure>;

    /// Cordons the Node and evicts its pods. It fails while any are left.
    async fn evict_pods(&self, name: &str) -> Result<(), Failure>;

    async fn uncordon(&self, name: &str) -> Result<(), Failure>;

    async fn delete_node(&self, name: &str) -> Result<(), Failure>;
}

#[async_trait]
impl NodeApi for Kubernetes {
    async fn node(&self, name: &str) -> Result<Option<NodeSummary>, Failure> {
        Ok(self.find_node(name).await?.0.as_ref().map(NodeSummary::of))
    }

    async fn evict_pods(&self, name: &str) -> Result<(), Failure> {
        Kubernetes::evict_pods(self, name).await
    }

    async fn uncordon(&self, name: &str) -> Result<(), Failure> {
        Kubernetes::uncordon(self, name).await
    }

    async fn delete_node(&self, name: &str) -> Result<(), Failure> {
        Kubernetes::delete_node(self, name).await
    }
}
