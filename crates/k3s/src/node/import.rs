//! Reads a host that another installer may have set up.

use std::collections::BTreeMap;
use std::time::SystemTime;

use secrecy::SecretString;
use slipway_api::Result;
use slipway_wait::Deadline;

use super::K3sEngine;
use crate::{HostKeys, K3sCluster, K3sConfig, K3sRole, K3sVersion, SshSpec};

pub struct ImportedNode {
    pub name: String,
    /// That of the binary.
    pub version: Option<K3sVersion>,
    /// Without what belongs to the cluster, and with its secrets masked.
    pub config: K3sConfig,
    pub registries: Option<SecretString>,
    pub environment: BTreeMap<String, String>,
    pub host_keys: HostKeys,
    pub drift: Vec<String>,
    pub certificates_expire_at: Option<SystemTime>,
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
        let config = probe.config().unwrap_or_default().part_for(role.into());
        Ok(probe.has_service(role).then(|| ImportedNode {
            name: probe.node_name(),
            version: probe.version(),
            config: config.masked(&K3sConfig::default()),
            registries: probe.registries().map(Into::into),
            environment: probe.environment(),
            host_keys: host.keys(),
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
