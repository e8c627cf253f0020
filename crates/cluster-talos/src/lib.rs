//! Talos as the distribution of a pool, on the Talos node engine.

mod image;
mod inheritance;
mod patches;
mod settings;

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use async_trait::async_trait;
use slipway_api::{Error, Result};
use slipway_cluster::{ClusterApi, NodeTask, PoolDistribution, PoolNode};
use slipway_membership::Job;
use slipway_talos::factory::ImageFactory;
use slipway_talos::{TalosNode, TalosNodeSpec, TalosNotice, TalosSession};
use slipway_talos_config::Secrets;
use slipway_wait::Deadline;

pub use self::image::{ImageFault, TalosImage};
pub use self::inheritance::{FoundNodes, Inheritance};
pub use self::patches::Taint;
pub use self::settings::TalosSettings;

/// The Talos nodes of one pool.
pub struct TalosPool {
    settings: TalosSettings,
    secrets: Secrets,
    factory: Arc<ImageFactory>,
    session: TalosSession,
}

impl TalosPool {
    pub fn new(settings: TalosSettings, secrets: Secrets, factory: Arc<ImageFactory>) -> Self {
        Self { settings, secrets, factory, session: TalosSession::default() }
    }

    fn node<'a>(&'a self, spec: &'a TalosNodeSpec) -> TalosNode<'a> {
        TalosNode { session: &self.session, spec, secrets: &self.secrets }
    }
}

#[async_trait]
impl PoolDistribution for TalosPool {
    async fn prepare(&self, deadline: &Deadline) -> Result<()> {
        self.settings.image.publish(&self.factory, deadline).await
    }

    fn api(&self, control_planes: &[Ipv4Addr]) -> Result<Arc<dyn ClusterApi>> {
        let control_planes = control_planes.iter().map(|it| IpAddr::from(*it).into()).collect();
        let spec = TalosNodeSpec { control_planes, ..self.settings.template() };
        Ok(Arc::new(self.node(&spec).kubernetes(None).map_err(refusal)?))
    }

    async fn job(&self, task: NodeTask, node: PoolNode<'_>, deadline: Deadline) -> Result<Job> {
        let spec = self.settings.node(node);
        let (node, syncs_manifests) = (self.node(&spec), self.settings.syncs_manifests);
        let job = match task {
            NodeTask::Join => node.job_to_join(syncs_manifests, deadline),
            NodeTask::Update { is_resumed } => {
                node.job_to_update(is_resumed, syncs_manifests, deadline)
            }
            NodeTask::Remove { has_joined } => node.job_to_remove(has_joined, deadline),
        };
        job.map_err(refusal)
    }
}

fn refusal(notice: TalosNotice) -> Error {
    Error::refused(format!("{}: {}", notice.summary, notice.detail))
}
