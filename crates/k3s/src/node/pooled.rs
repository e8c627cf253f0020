//! The jobs of a node whose caller owns its machine, runs them itself, and keeps no state of it.

use std::collections::BTreeMap;

use serde_json::json;
use slipway_api::{Error, Result};
use slipway_kubernetes::Kubernetes;
use slipway_membership::{Goal, Job};
use slipway_wait::Deadline;

use super::apply::{History, check_upgrade};
use super::{K3sEngine, K3sNodeSpec, NodeJobError};
use crate::api::{self, Api};
use crate::owned_host::{self, OwnedHost};
use crate::{Extras, HostKeys, K3sAddress, K3sCluster, K3sRole, SshSpec};

impl From<NodeJobError> for Error {
    fn from(error: NodeJobError) -> Self {
        match error {
            NodeJobError::Host(error) | NodeJobError::Channel(error) => error,
            NodeJobError::UnsupportedUpgrade(why) => Self::refused(why),
            NodeJobError::GaveUp(gave_up) => gave_up.into(),
        }
    }
}

impl K3sCluster {
    /// Through each of its servers, and through its endpoint. It dials nothing yet.
    pub fn kubernetes(&self) -> Result<Kubernetes> {
        let direct = self.servers.iter().map(|it| (it.to_string(), self.url_of(it).to_string()));
        let servers = direct.chain([(String::new(), self.endpoint.to_string())]);
        Kubernetes::new(servers, &api::credentials(self)?)
    }
}

impl K3sNodeSpec {
    /// Differs whenever the node has to change, and no release of Slipway changes it.
    pub fn fingerprint(&self) -> String {
        let (setup, version) = (self.setup(), self.version.map(|it| it.to_string()));
        let Extras { manifests, labels, taints } = &setup.extras;
        let taints = Vec::from_iter(taints.iter().map(ToString::to_string));
        let files = setup.settings_files();
        json!([version, self.airgap, files, self.environment, manifests, labels, taints])
            .to_string()
    }
}

impl K3sEngine {
    pub fn owned_host(&self, ssh: &SshSpec) -> Result<OwnedHost> {
        self.host(ssh, &HostKeys::default()).map(OwnedHost)
    }

    /// Says how the jobs of the other nodes are to log in to a server, so that none has to guess.
    /// A login that is `is_final` takes the place of an earlier one.
    pub fn meet_server(&self, cluster_id: &str, ssh: &SshSpec, is_final: bool) -> Result<()> {
        let host = self.host(ssh, &HostKeys::default())?;
        self.connections(cluster_id).offer(&ssh.host.address, host.login(), is_final);
        Ok(())
    }

    /// So that the other servers do not wait for this one.
    pub fn give_up_on(&self, cluster_id: &str, name: &str, server: &K3sAddress) {
        self.connections(cluster_id).report_failure(name, server);
    }

    /// Prepares the host, and brings the release to it. `files` are written if they are missing.
    /// `is_resumed` if an earlier change did not end.
    pub async fn job_to_stay(
        &self,
        spec: &K3sNodeSpec,
        files: &BTreeMap<String, String>,
        [has_joined, is_resumed]: [bool; 2],
        deadline: &Deadline,
    ) -> Result<Job> {
        let version =
            spec.version.ok_or_else(|| Error::invalid("no k3s version is set for the node"))?;
        let extras = recorded_extras(spec, has_joined).await;
        let history = History { extras, has_joined, is_pooled: true, ..History::default() };
        let work = self.begin(spec, Goal::Present, history, deadline).await?;
        owned_host::prepare(&work.host, &spec.setup(), files, deadline).await?;
        let probe = work.await_host().await?;
        if probe.has_joined() && !probe.is_unfinished() {
            check_upgrade(probe.version(), version)?;
        }
        work.driver.stage(&probe, version, spec.airgap, &self.releases, deadline).await?;
        Ok(Job { is_resumed: is_resumed || probe.is_unfinished(), ..work.job(Some(version)) })
    }

    pub async fn job_to_remove(
        &self,
        spec: &K3sNodeSpec,
        has_joined: bool,
        deadline: &Deadline,
    ) -> Result<Job> {
        let history = History { has_joined, is_pooled: true, ..History::default() };
        Ok(self.begin(spec, Goal::Absent, history, deadline).await?.job(None))
    }

    /// Notes on the Node that its labels and taints are ours, so that a later job may remove them.
    pub async fn record_extras(&self, spec: &K3sNodeSpec) -> Result<()> {
        let unused = self.host(&spec.ssh, &HostKeys::default())?;
        let (api, extras) = (Api::open(&unused, &spec.handle.cluster, &[]).await?, spec.extras());
        api.mark(&spec.name, |node| node.patch_recorded(&extras)).await
    }
}

/// Only the manifests count here. The job reads the rest again when it changes the Node.
async fn recorded_extras(spec: &K3sNodeSpec, has_joined: bool) -> Extras {
    let read = async {
        let kubernetes = spec.handle.cluster.kubernetes().ok()?;
        Some(crate::NodeObject(kubernetes.find_node(&spec.name).await.ok()?.0?).recorded_extras())
    };
    match has_joined && spec.role.kind() == K3sRole::Server {
        true => read.await.unwrap_or_default(),
        false => Extras::default(),
    }
}
