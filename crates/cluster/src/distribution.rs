//! What a pool asks of Talos, or of another distribution.

use std::net::Ipv4Addr;
use std::sync::Arc;

use async_trait::async_trait;
use secrecy::SecretString;
use slipway_api::Result;
use slipway_membership::Job;
use slipway_wait::Deadline;

use crate::{ClusterApi, Mark, Versions};

/// How a control plane is reached.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Contact {
    pub address: Ipv4Addr,
    pub uuid: String,
    pub host_key: Option<String>,
}

#[derive(Debug, Clone, Copy)]
pub struct PoolNode<'a> {
    pub name: &'a str,
    pub address: Ipv4Addr,
    pub uuid: &'a str,
    pub host_key: Option<&'a str>,
    /// The node itself is among them, if it is one.
    pub control_planes: &'a [Contact],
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

/// What the settings of every node of a pool come to.
pub struct Rendering {
    /// Differs whenever the nodes have to change.
    pub digest: String,
    /// What only a new machine can get, as text to compare.
    pub shape: String,
    pub versions: Versions,
    pub installs_cni: bool,
}

/// How the nodes pull from one registry of images.
#[derive(Clone)]
pub struct Registry {
    pub mirrors: Vec<String>,
    /// A user and a password.
    pub login: Option<(String, String)>,
    /// As PEM.
    pub ca_certificate: Option<String>,
}

impl Contact {
    pub(crate) fn of(mark: &Mark, address: Ipv4Addr) -> Self {
        Self { address, uuid: mark.uuid.clone(), host_key: mark.host_key.clone() }
    }
}

impl<'a> PoolNode<'a> {
    pub(crate) fn of(mark: &'a Mark, address: Ipv4Addr, control_planes: &'a [Contact]) -> Self {
        let host_key = mark.host_key.as_deref();
        Self { name: &mark.name, address, uuid: &mark.uuid, host_key, control_planes }
    }
}

/// It holds the cluster's secrets, and one pool's settings. Every call is safe to repeat.
#[async_trait]
pub trait PoolDistribution: Send + Sync {
    /// Makes sure that the pool's images can be had.
    async fn prepare(&self, deadline: &Deadline) -> Result<()>;

    /// Through these control planes, and through the cluster's endpoint. It dials nothing yet.
    fn api(&self, control_planes: &[Ipv4Addr]) -> Result<Arc<dyn ClusterApi>>;

    /// What cloud-init gets at a new machine's first boot.
    fn user_data(&self, _mark: &Mark) -> Result<Option<SecretString>> {
        Ok(None)
    }

    /// Takes one step towards a host key that only the machine has. Returns what its mark must hold
    /// before the next step, or `None` once the machine may be sent secrets.
    async fn next_host_key(
        &self,
        _node: PoolNode<'_>,
        _deadline: &Deadline,
    ) -> Result<Option<String>> {
        Ok(None)
    }

    /// Makes an imported node ready for later jobs. It restarts nothing.
    async fn adopt(&self, _node: PoolNode<'_>, _deadline: &Deadline) -> Result<()> {
        Ok(())
    }

    async fn job(&self, task: NodeTask, node: PoolNode<'_>, deadline: Deadline) -> Result<Job>;

    /// Called once the control plane has changed, for an endpoint that follows it only later.
    async fn await_endpoint(&self, _deadline: &Deadline) -> Result<()> {
        Ok(())
    }
}
