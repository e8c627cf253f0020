use std::sync::Arc;

use slipway_membership::Goal;

use super::ServerConnections;
use crate::script::Script;
use crate::{Extras, Host, K3sAddress, NodeObject, Setup};

/// What one operation is to make of one node.
pub(crate) struct Task {
    pub goal: Goal,
    pub setup: Setup,
    pub name: String,
    /// For a server, its entry in the cluster's list.
    pub address: K3sAddress,
    /// What the last apply added.
    pub before: Extras,
    /// Where etcd had this server at the last refresh.
    pub member_address: Option<String>,
    pub host: Arc<Host>,
    pub connections: Arc<ServerConnections>,
    /// Servers that the state has had, and that are no longer declared.
    pub outgoing: Vec<K3sAddress>,
    pub drain_on_upgrade: bool,
    /// Its caller may power the machine off, and does not know what the last apply added.
    pub is_pooled: bool,
}

impl Task {
    pub fn put_files(&self, script: Script) -> Script {
        let address = slipway_ssh::quote(self.member_address.as_deref().unwrap_or_default());
        self.setup.put_files(script.line(&format!("member_address={address}")), &self.before)
    }

    /// What its Node needs to have the wanted labels and taints, if anything.
    pub fn patch_for(&self, node: &NodeObject) -> Option<serde_json::Value> {
        match self.is_pooled {
            true => node.patch_recorded(&self.setup.extras),
            false => node.patch(&self.before, &self.setup.extras),
        }
    }

    pub fn known_servers(&self) -> impl Iterator<Item = &K3sAddress> {
        self.setup.cluster.servers.iter().chain(&self.outgoing)
    }
}
