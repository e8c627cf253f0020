//! The `openstack` provider.

mod compute;
mod explain;
mod fields;
mod image;
mod lookups;
mod managed;
mod mark;
mod network;
mod operation;
mod retired;
mod settings;
mod shared_map;
mod volume;

use std::sync::OnceLock;

use slipway_api::Error;
use slipway_openstack::OpenStackClient;
use slipway_plugin::{Context, Model, Provider, Registry, Result, async_trait};

pub use self::explain::explain;
use self::operation::{LOOKUP_LIMIT, Op};
use self::settings::Settings;
use slipway_plugin::environment;

pub struct OpenStack {
    client: OpenStackClient,
    /// Why a refresh found the cloud out of reach. The others then do not wait for it too.
    outage: OnceLock<Error>,
}

impl OpenStack {
    /// The client of a provider block with no arguments, if a variable names a cloud.
    pub fn client_from_environment() -> Option<Result<OpenStackClient>> {
        environment::text(&["OS_AUTH_URL", "OS_CLOUD"])?;
        Some(Settings::from_fields([]).and_then(|settings| settings.client()))
    }
}

#[async_trait]
impl Provider for OpenStack {
    const NAME: &'static str = "openstack";
    const EXAMPLES: &'static str = include_str!("../examples.tf");
    type Config = Settings;

    async fn configure(settings: Settings, cx: &Context) -> Result<Self> {
        let provider = Self { client: settings.client()?, outage: OnceLock::new() };
        if !settings.delays_login()? {
            let login = Op::new(&provider, "", LOOKUP_LIMIT, cx).project().await;
            login.map_err(|error| explain("Cannot log in to OpenStack", &error))?;
        }
        Ok(provider)
    }

    fn register(registry: &mut Registry<Self>) {
        macro_rules! types {
            ($($kind:ident $ty:ty: $name:literal,)*) => {
                $(registry.$kind::<$ty>(concat!("openstack_", $name));)*
            };
        }
        types! {
            resource compute::Instance: "compute_instance_v2",
            resource compute::Keypair: "compute_keypair_v2",
            resource compute::ServerGroup: "compute_servergroup_v2",
            resource compute::VolumeAttach: "compute_volume_attach_v2",
            resource network::ServerAssociation: "compute_floatingip_associate_v2",
            resource volume::Volume: "blockstorage_volume_v3",
            resource image::Image: "images_image_v2",
            resource network::FloatingIp: "networking_floatingip_v2",
            resource network::PortAssociation: "networking_floatingip_associate_v2",
            resource network::Network: "networking_network_v2",
            resource network::Port: "networking_port_v2",
            resource network::Router: "networking_router_v2",
            resource network::RouterInterface: "networking_router_interface_v2",
            resource network::Group: "networking_secgroup_v2",
            resource network::GroupRule: "networking_secgroup_rule_v2",
            resource network::Subnet: "networking_subnet_v2",
            data_source lookups::Flavor: "compute_flavor_v2",
            data_source lookups::Image: "images_image_v2",
            data_source lookups::Network: "networking_network_v2",
            data_source lookups::Subnet: "networking_subnet_v2",
        }
    }
}
