use std::sync::Arc;

use slipway_membership::Goal;

use super::ServerConnections;
use crate::{Extras, Host, K3sAddress, Setup};

/// What one operation is to make of one node.
pub(crate) struct Task {
    pub goal: Goal,
    pub setup: Setup,
    pub name: String,
    /// For a server, its entry in the cluster's list.
    pub address: K3sAddress,
    /// What the last apply added.
    pub before: Extras,
    pub host: Arc<Host>,
    pub connections: Arc<ServerConnections>,
    /// Servers that are no longer declared, and are still to be removed.
    pub outgoing: Vec<K3sAddress>,
    /// Whether the cluster is known to have held data, which a new bootstrap would silently lose.
    pub had_data: bool,
    pub drain_on_upgrade: bool,
}

impl Task {
    pub fn known_servers(&self) -> impl Iterator<Item = &K3sAddress> {
        self.setup.cluster.servers.iter().chain(&self.outgoing)
    }
}
