//! What a pool asks of Talos, or of another distribution.

use std::net::Ipv4Addr;
use std::sync::Arc;

use async_trait::async_trait;
use slipway_api::Result;
use slipway_membership::Job;
use slipway_wait::Deadline;

use crate::ClusterApi;

#[derive(Debug, Clone, Copy)]
pub struct PoolNode<'a> {
    pub name: &'a str,
    pub address: Ipv4Addr,
    pub uuid: &'a str,
    /// The node itself is among them, if it is one.
    pub control_planes: &'a [Ipv4Addr],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NodeTask {
    Join,
    /// `is_resumed` if an earlier one did not end.
    Update {
        is_resumed: bool,
    },
    Remove {
        has_joined: bool,
    },
}

/// It holds the cluster's secrets, and one pool's settings.
#[async_trait]
pub trait PoolDistribution: Send + Sync {
    /// Makes sure that the pool's images can be had.
    async fn prepare(&self, deadline: &Deadline) -> Result<()>;

    /// Through these control planes, and through the cluster's endpoint. It dials nothing yet.
    fn api(&self, control_planes: &[Ipv4Addr]) -> Result<Arc<dyn ClusterApi>>;

    fn job(&self, task: NodeTask, node: PoolNode<'_>, deadline: Deadline) -> Result<Job>;
}
