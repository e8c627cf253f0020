//! What the state and the plan say of a node.

use serde::{Deserialize, Serialize};

use crate::{NodeRole, Safeguards};

/// Whether a node has ever been a working part of its cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Joined {
    Yes,
    /// Its create did not end, so no data is known to depend on it.
    No,
    /// Its resource only configures it, and cannot tell.
    Unknown,
}

/// A node that exists, or is about to.
#[derive(Debug, Clone)]
pub struct NodeRecord {
    /// By which the cluster knows it.
    pub address: String,
    /// For messages only.
    pub name: Option<String>,
    /// What tells its machine from any other. `None` if its resource never wipes that machine.
    pub machine: Option<String>,
    /// What the user gives to tell one machine at that address from the next.
    pub machine_id: Option<String>,
    pub role: NodeRole,
    /// Those that it declares.
    pub control_planes: Vec<String>,
    pub joined: Joined,
    /// The cluster's data outlives all of its nodes.
    pub has_external_datastore: bool,
    pub restore_snapshot: Option<String>,
}

impl NodeRecord {
    pub(crate) fn label(&self) -> String {
        crate::observation::label(self.name.as_deref(), &self.address)
    }
}

/// A node as the plan would leave it. What is unknown is `None`.
#[derive(Debug, Clone)]
pub struct NextNode {
    pub address: Option<String>,
    pub machine: Option<String>,
    pub name: Option<String>,
    /// An unknown role counts as a control plane.
    pub role: NodeRole,
    pub control_planes: Vec<String>,
    pub consent: Consent,
    /// For the removal of the node that it replaces.
    pub safeguards: Safeguards,
}

/// What the user allows when no control plane keeps the cluster's data.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Consent {
    pub may_rebuild: bool,
    pub restore_snapshot: Option<String>,
}
