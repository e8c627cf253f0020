use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use slipway_membership::{Joined, NodeRecord};

use crate::{
    ClusterHandle, Extras, HostFacts, HostKeys, K3sAddress, K3sConfig, K3sDatastore, K3sProxy,
    K3sRole, K3sVersion, NodeSettings, Setup, SshSpec, Taint,
};

/// What a node should be.
#[derive(Clone)]
pub struct K3sNodeSpec {
    pub handle: ClusterHandle,
    pub name: String,
    pub role: RoleSpec,
    pub ssh: SshSpec,
    pub machine_id: Option<String>,
    /// If unset, `channel` decides.
    pub version: Option<K3sVersion>,
    /// `stable` by default.
    pub channel: Option<String>,
    /// Whether the binary and the images are sent from this machine.
    pub airgap: bool,
    pub config: K3sConfig,
    pub registries: Option<SecretString>,
    pub environment: BTreeMap<String, String>,
    pub proxy: Option<K3sProxy>,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub drain_on_upgrade: bool,
    pub drain_timeout: Duration,
}

#[derive(Clone)]
pub enum RoleSpec {
    Server {
        /// Its entry in the cluster's servers, if that is not the SSH host.
        address: Option<K3sAddress>,
        manifests: BTreeMap<String, String>,
        allow_cluster_rebuild: bool,
        /// On this machine.
        snapshot_folder: Option<PathBuf>,
    },
    Agent {
        max_unavailable: u32,
    },
}

/// A node as the last apply, refresh or import left it.
pub struct PriorNode {
    pub name: String,
    /// `None` from an import until its first apply, since a host cannot tell its cluster's handle.
    pub spec: Option<K3sNodeSpec>,
    /// A part of `spec`, and known also without it.
    pub settings: NodeSettings,
    /// Its `config` at the last apply, if a refresh may have put that of the host in `spec`.
    pub applied_config: Option<K3sConfig>,
    /// `None` until a refresh or an import has reached the host.
    pub facts: Option<HostFacts>,
    /// The one that runs.
    pub version: Option<K3sVersion>,
    pub host_keys: HostKeys,
    /// What the last refresh found amiss.
    pub drift: Vec<String>,
    /// False if its create never ended, so that no data is known to depend on it.
    pub has_joined: bool,
}

impl RoleSpec {
    pub fn kind(&self) -> K3sRole {
        match self {
            Self::Server { .. } => K3sRole::Server,
            Self::Agent { .. } => K3sRole::Agent,
        }
    }

    pub fn allows_cluster_rebuild(&self) -> bool {
        matches!(self, Self::Server { allow_cluster_rebuild: true, .. })
    }

    pub(super) fn snapshot_folder(&self) -> Option<PathBuf> {
        match self {
            Self::Server { snapshot_folder, .. } => snapshot_folder.clone(),
            Self::Agent { .. } => None,
        }
    }

    pub(super) fn max_unavailable(&self) -> u32 {
        match self {
            Self::Server { .. } => 1,
            Self::Agent { max_unavailable } => *max_unavailable,
        }
    }
}

impl K3sNodeSpec {
    /// By which the cluster knows the node.
    pub fn address(&self) -> &K3sAddress {
        match &self.role {
            RoleSpec::Server { address: Some(address), .. } => address,
            _ => &self.ssh.host.address,
        }
    }

    /// The node as the membership engine keeps it.
    pub fn record(&self, has_joined: bool) -> NodeRecord {
        NodeRecord {
            address: self.address().to_string(),
            name: Some(self.name.clone()),
            machine: Some(self.ssh.machine()),
            machine_id: self.machine_id.clone(),
            role: self.role.kind().into(),
            control_planes: self.handle.server_addresses(),
            joined: if has_joined { Joined::Yes } else { Joined::No },
            has_external_datastore: matches!(
                self.handle.cluster.datastore,
                K3sDatastore::External(_)
            ),
            restore_snapshot: None,
        }
    }

    pub(super) fn channel(&self) -> &str {
        self.channel.as_deref().unwrap_or("stable")
    }

    pub(super) fn extras(&self) -> Extras {
        let manifests = match &self.role {
            RoleSpec::Server { manifests, .. } => manifests.clone(),
            RoleSpec::Agent { .. } => BTreeMap::new(),
        };
        Extras { manifests, labels: self.labels.clone(), taints: self.taints.clone() }
    }

    pub(super) fn setup(&self) -> Setup {
        let role = self.role.kind();
        Setup {
            cluster: self.handle.cluster.clone(),
            role,
            name: Some(self.name.clone()),
            address: (role == K3sRole::Server).then(|| self.address().clone()),
            config: self.config.clone(),
            registries: self.registries.as_ref().map(|it| it.expose_secret().into()),
            environment: self.environment.clone(),
            proxy: self.proxy.clone(),
            extras: self.extras(),
        }
    }
}
