//! The `k8sbootstrap` provider.

mod auth;
mod kubeconfig;

use slipway_plugin::{Context, Model, Provider, Registry, Result, async_trait};

/// Turns a token into a cluster's CA and a kubeconfig, under the names of nimbolus's provider.
#[derive(Model)]
pub struct Settings {}

pub struct K8sBootstrap;

#[async_trait]
impl Provider for K8sBootstrap {
    const NAME: &'static str = "k8sbootstrap";
    const EXAMPLES: &'static str = include_str!("../examples.tf");
    type Config = Settings;

    async fn configure(_: Settings, _: &Context) -> Result<Self> {
        Ok(Self)
    }

    fn register(registry: &mut Registry<Self>) {
        registry.data_source::<auth::Auth>("k8sbootstrap_auth");
        registry.ephemeral_resource::<auth::Auth>("k8sbootstrap_auth");
        registry.data_source::<kubeconfig::Offline>("k8sbootstrap_kubeconfig");
    }
}
