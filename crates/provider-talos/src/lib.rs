//! The `talos` provider.

mod apply;
mod arguments;
mod bootstrap;
mod bundle;
mod client_configuration;
mod configuration;
mod defaults;
mod disks;
mod factory;
mod health;
mod kubeconfig;
mod machine_config;
mod notices;
mod offline;
mod patch_files;
mod planned_secrets;
mod provider;
mod secrets;

use slipway_plugin::{Context, Provider, Registry, Result, async_trait};

pub use self::provider::{Talos, TalosSettings};

#[async_trait]
impl Provider for Talos {
    const NAME: &'static str = "talos";
    const EXAMPLES: &'static str = include_str!("../examples.tf");
    type Config = TalosSettings;

    async fn configure(settings: TalosSettings, cx: &Context) -> Result<Self> {
        Self::new(settings, cx)
    }

    fn register(registry: &mut Registry<Self>) {
        registry.resource::<machine_config::NodeConfig>("talos_machine_config");
        registry.resource::<secrets::SecretsResource>("talos_machine_secrets");
        registry.resource::<apply::Apply>("talos_machine_configuration_apply");
        registry.resource::<bootstrap::Bootstrap>("talos_machine_bootstrap");
        registry.resource::<kubeconfig::KubeconfigResource>("talos_cluster_kubeconfig");

        registry.data_source::<configuration::Configuration>("talos_machine_configuration");
        registry.data_source::<client_configuration::Talosconfig>("talos_client_configuration");
        registry.data_source::<kubeconfig::KubeconfigLookup>("talos_cluster_kubeconfig");
        registry.data_source::<health::Health>("talos_cluster_health");
        registry.data_source::<disks::Disks>("talos_machine_disks");

        registry.ephemeral_resource::<secrets::EphemeralSecrets>("talos_machine_secrets");
        registry.ephemeral_resource::<configuration::Configuration>("talos_machine_configuration");
        registry.ephemeral_resource::<offline::OfflineTalosconfig>("talos_client_configuration");
        registry.ephemeral_resource::<offline::OfflineKubeconfig>("talos_cluster_kubeconfig");
        registry.ephemeral_resource::<health::Health>("talos_cluster_health");

        factory::register(registry);
    }
}
