//! The `slipway` provider: a whole cluster as one resource, and one more for each of its pools.

mod adoption;
mod apply;
mod arguments;
mod cluster;
mod credentials;
mod distribution;
mod handle;
mod handover;
mod import;
mod kubeconfig;
mod node_pool;
mod preview;
mod provider;
mod wiring;

use slipway_plugin::{Context, Provider, Registry, Result, async_trait};

pub use self::provider::{Slipway, SlipwaySettings};

#[async_trait]
impl Provider for Slipway {
    const NAME: &'static str = "slipway";
    const EXAMPLES: &'static str = include_str!("../examples.tf");
    type Config = SlipwaySettings;

    async fn configure(settings: SlipwaySettings, cx: &Context) -> Result<Self> {
        Self::new(settings, cx)
    }

    fn register(registry: &mut Registry<Self>) {
        registry.resource::<cluster::Cluster>("slipway_cluster");
        registry.resource::<node_pool::NodePool>("slipway_node_pool");
        registry.ephemeral_resource::<kubeconfig::ShortLivedKubeconfig>("slipway_kubeconfig");
    }
}
