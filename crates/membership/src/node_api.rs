//! What the executor asks of Kubernetes.

use async_trait::async_trait;
use slipway_api::Result;
use slipway_kubernetes::{Drain, Kubernetes, LeaseState, NodeSummary};

/// [`Kubernetes`], or a model of it in tests.
#[async_trait]
pub trait NodeApi: Send + Sync {
    async fn node(&self, name: &str) -> Result<Option<NodeSummary>>;

    /// Cordons the Node and evicts its pods. It fails while any are left.
    async fn evict_pods(&self, name: &str, drain: &mut Drain) -> Result<()>;

    async fn uncordon(&self, name: &str) -> Result<()>;

    async fn delete_node(&self, name: &str) -> Result<()>;

    /// Describes each Bound volume whose data is on the Node.
    async fn local_volumes(&self, name: &str) -> Result<Vec<String>>;

    async fn lease(&self, name: &str) -> Result<LeaseState>;

    /// Returns `false` if the Lease no longer has the version in `next`.
    async fn write_lease(&self, name: &str, next: LeaseState) -> Result<bool>;
}

#[async_trait]
impl NodeApi for Kubernetes {
    async fn node(&self, name: &str) -> Result<Option<NodeSummary>> {
        Ok(self.find_node(name).await?.0.as_ref().map(NodeSummary::of))
    }

    async fn evict_pods(&self, name: &str, drain: &mut Drain) -> Result<()> {
        Kubernetes::evict_pods(self, name, drain).await
    }

    async fn uncordon(&self, name: &str) -> Result<()> {
        Kubernetes::uncordon(self, name).await
    }

    async fn delete_node(&self, name: &str) -> Result<()> {
        Kubernetes::delete_node(self, name).await
    }

    async fn local_volumes(&self, name: &str) -> Result<Vec<String>> {
        Kubernetes::local_volumes(self, name).await
    }

    async fn lease(&self, name: &str) -> Result<LeaseState> {
        Kubernetes::lease(self, name).await
    }

    async fn write_lease(&self, name: &str, next: LeaseState) -> Result<bool> {
        Kubernetes::write_lease(self, name, next).await
    }
}
