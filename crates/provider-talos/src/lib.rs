//! The `talos` provider.

mod access;
mod apply;
mod bootstrap;
mod bundle;
mod client_configuration;
mod configuration;
mod disks;
mod factory;
mod health;
mod kubeconfig;
mod machine_config;
mod offline;
mod patches;
mod preview;
mod secrets;

use std::sync::atomic::AtomicBool;

use slipway_membership::Coordinators;
use slipway_plugin::{Context, Diagnostic, Model, Parsed, Provider, Registry, Result, async_trait};
use slipway_talos::KnownNodes;
use slipway_talos_config::{Contract, Secrets};
use url::Url;

use self::access::{Authorities, ClientConfiguration};
use self::bundle::MachineSecrets;
use slipway_plugin::environment;

const PUBLIC_FACTORY: &str = "https://factory.talos.dev";

/// Builds Talos clusters and keeps them alive. It also has every type of `siderolabs/talos` 0.9
/// to 0.11.
#[derive(Model)]
pub struct Settings {
    /// The Image Factory. Defaults to `TALOS_IMAGE_FACTORY_URL`, or `https://factory.talos.dev`.
    image_factory_url: Option<Parsed<Url>>,
    /// The secrets of each `talos_machine_config` that names none. Given here, they may be
    /// ephemeral, and reach neither plan nor state.
    machine_secrets: Option<MachineSecrets>,
    /// Lets a resource that was given `client_configuration_wo` be refreshed and reset.
    client_configuration: Option<ClientConfiguration>,
    /// The release of `siderolabs/talos` whose default Talos, Kubernetes and installer versions
    /// its types take. Set it to the release that you come from.
    #[tf(default = "0.11", one_of = &["0.9", "0.10", "0.11"])]
    siderolabs_defaults: String,
}

/// What a release of the peer assumes where its user names no version.
pub struct PeerDefaults {
    contract: Contract,
    talos: &'static str,
    kubernetes: &'static str,
}

pub struct Talos {
    image_factory_url: Url,
    secrets: Option<Secrets>,
    client: Option<ClientConfiguration>,
    peer: PeerDefaults,
    clusters: Coordinators,
    authorities: Authorities,
    nodes: KnownNodes,
    /// Only a plan refreshes, so this tells it from an apply.
    has_refreshed: AtomicBool,
    /// A `talos_machine_secrets` is planned anew, so secrets that are unknown are likely new.
    makes_new_secrets: AtomicBool,
}

#[async_trait]
impl Provider for Talos {
    const NAME: &'static str = "talos";
    const EXAMPLES: &'static str = include_str!("../examples.tf");
    type Config = Settings;

    async fn configure(settings: Settings, _: &Context) -> Result<Self> {
        let image_factory_url = match settings.image_factory_url {
            Some(Parsed(url)) => url,
            None => {
                let url = environment::text(&["TALOS_IMAGE_FACTORY_URL"]);
                url.as_deref().unwrap_or(PUBLIC_FACTORY).parse().map_err(|cause| {
                    Diagnostic::invalid(format!("TALOS_IMAGE_FACTORY_URL is not a URL: {cause}."))
                })?
            }
        };
        let (contract, talos, kubernetes) = match settings.siderolabs_defaults.as_str() {
            "0.9" => (Contract::V1_11, "v1.11.0", "1.34.0"),
            "0.10" => (Contract::V1_12, "v1.12.0", "1.35.0"),
            _ => (Contract::V1_13, "v1.13.0", "1.36.0"),
        };
        Ok(Self {
            image_factory_url,
            secrets: settings.machine_secrets.as_ref().map(Secrets::from),
            client: settings.client_configuration,
            peer: PeerDefaults { contract, talos, kubernetes },
            clusters: Coordinators::default(),
            authorities: Authorities::default(),
            nodes: KnownNodes::default(),
            has_refreshed: false.into(),
            makes_new_secrets: false.into(),
        })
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
