//! The `openstack` provider.

mod compute;
mod explain;
mod fields;
mod history;
mod image;
mod lookups;
mod managed;
mod network;
mod operation;
mod provider;
mod retired;
mod settings;
mod shared_map;
mod volume;

use slipway_plugin::{Context, Provider, Registry, Result, async_trait};

use self::explain::explain;
use self::operation::{LOOKUP_LIMIT, Op};
pub use self::provider::OpenStack;
use self::settings::OpenStackBlock;

#[async_trait]
impl Provider for OpenStack {
    const NAME: &'static str = "openstack";
    const EXAMPLES: &'static str = include_str!("../examples.tf");
    type Config = OpenStackBlock;

    async fn configure(block: OpenStackBlock, cx: &Context) -> Result<Self> {
        let provider = Self::new(block.connect(cx.environment())?);
        if !block.delays_login(cx.environment())? {
            let login = Op::new(&provider, None, LOOKUP_LIMIT, cx).project().await;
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
