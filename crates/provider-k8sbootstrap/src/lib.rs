//! The `k8sbootstrap` provider.

mod auth;
mod kubeconfig;
mod provider;

use slipway_plugin::{Context, Provider, Registry, Result, async_trait};

pub use self::provider::{K8sBootstrap, K8sBootstrapSettings};

#[async_trait]
impl Provider for K8sBootstrap {
    const NAME: &'static str = "k8sbootstrap";
    const EXAMPLES: &'static str = include_str!("../examples.tf");
    type Config = K8sBootstrapSettings;

    async fn configure(_: K8sBootstrapSettings, _: &Context) -> Result<Self> {
        Ok(Self)
    }

    fn register(registry: &mut Registry<Self>) {
        registry.data_source::<auth::Auth>("k8sbootstrap_auth");
        registry.ephemeral_resource::<auth::Auth>("k8sbootstrap_auth");
        registry.data_source::<kubeconfig::Offline>("k8sbootstrap_kubeconfig");
    }
}
