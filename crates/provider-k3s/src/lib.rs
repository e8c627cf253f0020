//! The `k3s` provider.

mod checks;
mod cloud_init;
mod cluster;
mod handle;
mod kubeconfig;
mod node;
mod provider;
mod ssh;

use slipway_plugin::{Context, Provider, Registry, Result, async_trait};

pub use self::provider::{K3s, K3sSettings};

#[async_trait]
impl Provider for K3s {
    const NAME: &'static str = "k3s";
    const EXAMPLES: &'static str = include_str!("../examples.tf");
    type Config = K3sSettings;

    async fn configure(settings: K3sSettings, cx: &Context) -> Result<Self> {
        Self::new(settings, cx.environment())
    }

    fn register(registry: &mut Registry<Self>) {
        registry.resource::<cluster::ClusterResource>("k3s_cluster");
        registry.resource::<node::Server>("k3s_server");
        registry.resource::<node::Agent>("k3s_agent");
        registry.resource::<kubeconfig::StoredKubeconfig>("k3s_kubeconfig");
        registry.ephemeral_resource::<kubeconfig::EphemeralKubeconfig>("k3s_kubeconfig");
        registry.data_source::<cloud_init::CloudInit>("k3s_cloud_init");
    }
}
