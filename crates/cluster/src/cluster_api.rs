//! What a pool asks of Kubernetes.

use async_trait::async_trait;
use serde_json::{Value, json};
use slipway_api::Result;
use slipway_kubernetes::{Claim, Kubernetes, NodeEvent, ObjectQuery};

use crate::{ClusterNode, MARK_ANNOTATION, Mark, POOL_LABEL};

/// [`Kubernetes`], or a model of it in tests.
#[async_trait]
pub trait ClusterApi: Send + Sync {
    async fn nodes(&self) -> Result<Vec<ClusterNode>>;
    /// Copies the mark to its Node, and labels that with its pool.
    async fn annotate(&self, mark: &Mark) -> Result<()>;
    async fn post_event(&self, event: &NodeEvent) -> Result<()>;
    async fn claims(&self) -> Result<Vec<Claim>>;
    /// Returns `false` if another holder has it.
    async fn claim(&self, claim: &Claim) -> Result<bool>;
    async fn release(&self, claim: &Claim) -> Result<()>;
    /// `None` if the cluster does not serve the kind.
    async fn objects(&self, query: &ObjectQuery) -> Result<Option<Vec<Value>>>;
    /// Describes each Bound volume whose data is on the Node.
    async fn local_volumes(&self, node: &str) -> Result<Vec<String>>;
    async fn detaching_volumes(&self, node: &str) -> Result<Vec<String>>;
}

#[async_trait]
impl ClusterApi for Kubernetes {
    async fn nodes(&self) -> Result<Vec<ClusterNode>> {
        Ok(Kubernetes::nodes(self).await?.0.into_iter().map(ClusterNode::of).collect())
    }

    async fn annotate(&self, mark: &Mark) -> Result<()> {
        let annotations = json!({ MARK_ANNOTATION: json!(mark).to_string() });
        let metadata = json!({ "annotations": annotations, "labels": { POOL_LABEL: mark.pool } });
        self.patch_node(&mark.name, &json!({ "metadata": metadata })).await
    }

    async fn post_event(&self, event: &NodeEvent) -> Result<()> {
        Kubernetes::post_event(self, event).await
    }

    async fn claims(&self) -> Result<Vec<Claim>> {
        Kubernetes::claims(self).await
    }

    async fn claim(&self, claim: &Claim) -> Result<bool> {
        Kubernetes::claim(self, claim).await
    }

    async fn release(&self, claim: &Claim) -> Result<()> {
        Kubernetes::release(self, claim).await
    }

    async fn objects(&self, query: &ObjectQuery) -> Result<Option<Vec<Value>>> {
        Kubernetes::objects(self, query).await
    }

    async fn local_volumes(&self, node: &str) -> Result<Vec<String>> {
        Kubernetes::local_volumes(self, node).await
    }

    async fn detaching_volumes(&self, node: &str) -> Result<Vec<String>> {
        Kubernetes::detaching_volumes(self, node).await
    }
}
