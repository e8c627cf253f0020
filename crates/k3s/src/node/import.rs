//! Reads a host that another installer may have set up.

use std::collections::BTreeMap;
use std::time::SystemTime;

use secrecy::SecretString;
use slipway_api::{Error, Result};
use slipway_wait::Deadline;

use super::{HostFacts, K3sEngine};
use crate::{Extras, HostKeys, K3sCluster, K3sConfig, K3sRole, K3sVersion, Probe, SshSpec, Taint};

pub struct ImportedNode {
    pub name: String,
    /// That of the binary.
    pub version: Option<K3sVersion>,
    /// Without what belongs to the cluster, and with its secrets masked.
    pub settings: NodeSettings,
    pub registries: Option<SecretString>,
    pub environment: BTreeMap<String, String>,
    pub host_keys: HostKeys,
    pub facts: HostFacts,
    pub drift: Vec<String>,
    pub certificates_expire_at: Option<SystemTime>,
}

/// What a host can say of its node without the cluster.
#[derive(Default)]
pub struct NodeSettings {
    pub config: K3sConfig,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
}

impl NodeSettings {
    fn of(probe: &Probe, role: K3sRole) -> Self {
        let (config, whole) = (probe.config().unwrap_or_default(), probe.whole_config());
        let label = |text: &String| text.split_once('=').map(|(key, it)| (key.into(), it.into()));
        Self {
            config: config.part_for(role.into()).masked(&K3sConfig::default()),
            labels: whole.items("node-label").iter().filter_map(label).collect(),
            taints: whole.items("node-taint").iter().flat_map(|it| it.parse()).collect(),
        }
    }

    pub(super) fn extras(&self) -> Extras {
        Extras { labels: self.labels.clone(), taints: self.taints.clone(), ..Extras::default() }
    }
}

impl K3sEngine {
    /// Returns `None` if the host has no service of that role.
    pub async fn import_node(
        &self,
        ssh: &SshSpec,
        role: K3sRole,
        deadline: &Deadline,
    ) -> Result<Option<ImportedNode>> {
        let host = self.host(ssh, &HostKeys::default())?;
        let probe = host.inspect(role, deadline).await?;
        if let Some(why) = probe.whole_config().why_unmanageable() {
            return Err(Error::refused(format!("The host cannot be managed, because {why}.")));
        }
        Ok(probe.has_service(role).then(|| ImportedNode {
            name: probe.node_name(),
            version: probe.version(),
            settings: NodeSettings::of(&probe, role),
            registries: probe.registries().map(Into::into),
            environment: probe.environment(),
            host_keys: host.keys(),
            facts: HostFacts::of(&probe, None, &K3sConfig::default()),
            drift: probe.drift(),
            certificates_expire_at: probe.certificates_expire(),
        }))
    }

    /// Reads a cluster's secrets and shared settings from one of its servers.
    pub async fn import_cluster(&self, ssh: &SshSpec, deadline: &Deadline) -> Result<K3sCluster> {
        let host = self.host(ssh, &HostKeys::default())?;
        crate::cluster::read_from_server(&host, ssh.host.address.clone(), deadline).await
    }
}
