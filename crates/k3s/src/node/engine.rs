use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use slipway_api::Result;
use slipway_membership::Coordinators;

use crate::distribution::ServerConnections;
use crate::{Host, HostKeys, Releases, SshDefaults, SshSpec};

/// What the nodes of one plan or apply share. Its methods create, update, remove, refresh and
/// import them.
pub struct K3sEngine {
    pub releases: Releases,
    /// By the ID of each cluster's handle.
    pub clusters: Coordinators,
    /// Whether the CLI changes one resource at a time, so that none can wait for another.
    pub(super) is_serial: bool,
    ssh: SshDefaults,
    connections: Mutex<HashMap<String, Arc<ServerConnections>>>,
}

impl K3sEngine {
    /// `parallelism` is the CLI's, if it is known.
    pub fn new(releases: Releases, ssh: SshDefaults, parallelism: Option<usize>) -> Self {
        Self {
            releases,
            ssh,
            is_serial: parallelism == Some(1),
            clusters: Coordinators::new(parallelism),
            connections: Mutex::default(),
        }
    }

    /// A host, not yet connected, which must show the recorded keys.
    pub(super) fn host(&self, ssh: &SshSpec, recorded: &HostKeys) -> Result<Arc<Host>> {
        Ok(Host::new(ssh.login(&self.ssh, recorded)?))
    }

    pub(super) fn connections(&self, cluster_id: &str) -> Arc<ServerConnections> {
        let mut by_cluster = self.connections.lock().unwrap_or_else(PoisonError::into_inner);
        by_cluster.entry(cluster_id.to_owned()).or_default().clone()
    }
}
