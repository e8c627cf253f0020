//! k3s as the distribution of a pool, on the k3s node engine.

mod config;
mod import;
mod inheritance;
mod keys;
mod kube_vip;
mod registries;
mod settings;
mod trust;

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use secrecy::SecretString;
use slipway_api::{Error, Result, Retry};
use slipway_cluster::{ClusterApi, Mark, NodeTask, PoolDistribution, PoolNode};
use slipway_k3s::{K3sEngine, K3sRole};
use slipway_membership::Job;
use slipway_wait::Deadline;

pub use self::config::{check_change, check_config};
pub use self::import::{ImportLogin, Reached, endpoint_of};
pub use self::inheritance::{Common, FoundNodes, Inherited};
pub use self::keys::{LOGIN_USER, LoginSeed, SHORTEST_TOKEN, new_cluster};
pub use self::settings::K3sSettings;

/// The k3s nodes of one pool.
pub struct K3sPool {
    settings: K3sSettings,
    engine: Arc<K3sEngine>,
}

impl K3sPool {
    /// The engine's own login is used only to adopt a node.
    pub fn new(settings: K3sSettings, engine: Arc<K3sEngine>) -> Self {
        Self { settings, engine }
    }

    /// The other servers would wait for one that cannot start.
    fn report<T>(&self, node: PoolNode<'_>, result: Result<T>) -> Result<T> {
        if result.is_err() && self.settings.role() == K3sRole::Server {
            let address = node.address.to_string().parse()?;
            self.engine.give_up_on(&self.settings.cluster_id, node.name, &address);
        }
        result
    }
}

#[async_trait]
impl PoolDistribution for K3sPool {
    async fn prepare(&self, deadline: &Deadline) -> Result<()> {
        let check = self.engine.releases.check_exists(self.settings.version);
        deadline.race("the k3s download server", check).await?
    }

    fn api(&self, control_planes: &[Ipv4Addr]) -> Result<Arc<dyn ClusterApi>> {
        Ok(Arc::new(self.settings.cluster_with(control_planes.iter().copied())?.kubernetes()?))
    }

    fn user_data(&self, mark: &Mark) -> Result<Option<SecretString>> {
        self.settings.seed.user_data(mark).map(Some)
    }

    async fn next_host_key(
        &self,
        node: PoolNode<'_>,
        deadline: &Deadline,
    ) -> Result<Option<String>> {
        self.report(node, self.replace_one_time_key(node, deadline).await)
    }

    async fn adopt(&self, node: PoolNode<'_>, deadline: &Deadline) -> Result<()> {
        self.add_own_login(node, deadline).await?;
        let spec = self.settings.node(node)?;
        Retry::new(deadline, "Kubernetes").race(|| self.engine.record_extras(&spec)).await
    }

    async fn job(&self, task: NodeTask, node: PoolNode<'_>, deadline: Deadline) -> Result<Job> {
        let (settings, engine) = (&self.settings, &self.engine);
        for server in node.control_planes {
            let key = server.host_key.as_deref();
            let login = settings.seed.login(server.address, &server.uuid, key)?;
            engine.meet_server(&settings.cluster_id, &login, trust::is_final(key))?;
        }
        let spec = settings.node(node)?;
        let history = match task {
            NodeTask::Remove { has_joined } => {
                return engine.job_to_remove(&spec, has_joined, &deadline).await;
            }
            _ if !trust::is_final(node.host_key) => {
                return Err(Error::refused(format!(
                    "The ownership mark in this VM's notes has no SSH host key, so Slipway \
                     cannot verify the node and sends it no secrets. To replace the node, add \
                     \"{}\" to `replace` (`control_plane.replace` for a server).",
                    node.name
                )));
            }
            NodeTask::Join => [false, false],
            NodeTask::Update { is_resumed } => [true, is_resumed],
        };
        let job = engine.job_to_stay(&spec, &settings.files(node), history, &deadline).await;
        self.report(node, job.map_err(|error| trust::explain(error, node)))
    }

    async fn await_endpoint(&self, deadline: &Deadline) -> Result<()> {
        let cluster = &self.settings.cluster;
        if self.settings.vip.is_none() {
            return Ok(());
        }
        let login = cluster.issue("slipway", "system:masters", Duration::from_secs(24 * 3600))?;
        let (url, ca) = (cluster.endpoint.to_string(), cluster.authorities.server());
        slipway_k3s::await_api(&url, &ca, &login, deadline).await.map_err(|error| {
            let message = format!(
                "{error}\n\nkube-vip announces that address. To see why it does not, point \
                 `kubectl --server` at a control plane's own address, and check the pods of the \
                 DaemonSet kube-system/{}.",
                kube_vip::NAME
            );
            error.with_message(message)
        })
    }
}
