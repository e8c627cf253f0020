use slipway_api::Result;
use slipway_openstack::Collection;
use slipway_openstack_server::lookup::the_one;
use slipway_plugin::{Model, Set, async_trait};

use super::{Lookup, described, has_tags, lookup, matching};
use crate::fields::{Address, Mirror, Prefix, mirror};
use crate::network::Pool;
use crate::operation::Op;

const OF: Collection = Collection::SUBNETS;

lookup! {
    /// Finds a subnet. Exactly one subnet must match all the arguments that are set, or the read
    /// fails. Arguments that describe the subnet and are not set are filled in from the result.
    pub(crate) struct Subnet {
        /// The subnet's ID. Without it, any ID matches.
        #[tf(optional, computed)]
        subnet_id: Option<String>,
        /// The subnet's name. Without it, any name matches.
        #[tf(optional, computed)]
        name: Option<String>,
        /// The subnet's description. Without it, any description matches.
        #[tf(optional, computed)]
        description: Option<String>,
        /// The ID of the subnet's network. Without it, any network matches.
        #[tf(optional, computed)]
        network_id: Option<String>,
        /// The ID of the project that owns the subnet. Without it, any owner matches.
        #[tf(optional, computed)]
        tenant_id: Option<String>,
        /// The subnet's address range, in CIDR notation. Without it, any range matches.
        #[tf(optional, computed)]
        cidr: Option<Prefix>,
        /// The subnet's IP version, 4 or 6. Without it, both versions match.
        #[tf(optional, computed)]
        ip_version: Option<u32>,
        /// The address of the subnet's gateway. Without it, any gateway matches.
        #[tf(optional, computed)]
        gateway_ip: Option<Address>,
        /// Whether the subnet must have DHCP enabled or disabled. Without it, both kinds match.
        dhcp_enabled: Option<bool>,
        /// Whether the addresses of the subnet's ports get DNS records. Without it, both kinds
        /// match.
        #[tf(optional, computed)]
        dns_publish_fixed_ip: Option<bool>,
        /// How hosts get their IPv6 addresses, such as `slaac`. Without it, any mode matches.
        #[tf(optional, computed)]
        ipv6_address_mode: Option<String>,
        /// The mode of the IPv6 router advertisements, such as `slaac`. Without it, any mode
        /// matches.
        #[tf(optional, computed)]
        ipv6_ra_mode: Option<String>,
        /// The ID of the subnet's segment in a routed network. Without it, any segment matches.
        #[tf(optional, computed)]
        segment_id: Option<String>,
        /// The ID of the subnet pool that the address range came from. Without it, any pool
        /// matches.
        #[tf(optional, computed)]
        subnetpool_id: Option<String>,
        /// Tags that the subnet must all have.
        tags: Option<Set<String>>,
        /// All tags of the subnet.
        #[tf(computed)]
        all_tags: Option<Set<String>>,
        /// Whether Neutron serves DHCP on the subnet.
        #[tf(computed)]
        enable_dhcp: Option<bool>,
        /// The parts of the address range from which Neutron assigns addresses.
        #[tf(computed)]
        allocation_pools: Option<Vec<Pool>>,
        /// The DNS servers that DHCP offers to hosts.
        #[tf(computed)]
        dns_nameservers: Option<Set<String>>,
        /// The routes that DHCP offers to hosts.
        #[tf(computed)]
        host_routes: Option<Vec<Route>>,
        /// The device owners whose ports may get an address from the subnet. If it is empty, any
        /// port may.
        #[tf(computed)]
        service_types: Option<Set<String>>,
    }
}

mirror! {
    Subnet: subnet_id as "id", name, description, network_id, tenant_id, cidr, ip_version, gateway_ip,
    dns_publish_fixed_ip, ipv6_address_mode, ipv6_ra_mode, segment_id, subnetpool_id, all_tags as "tags", enable_dhcp,
    allocation_pools, dns_nameservers, host_routes, service_types
}

#[derive(Model, Default)]
pub(crate) struct Route {
    /// The route's destination, in CIDR notation.
    destination_cidr: String,
    /// The address of the route's next hop.
    next_hop: String,
}

mirror!(Route: destination_cidr as "destination", next_hop as "nexthop");

#[async_trait]
impl Lookup for Subnet {
    const KIND: &'static str = "subnet";

    async fn find(&mut self, op: &Op<'_>) -> Result<String> {
        self.enable_dhcp = self.dhcp_enabled;
        self.ip_version.take_if(|it| *it == 0);
        let wanted = self.mirrored();
        let mut found =
            matching(OF, OF.all(), &wanted, &["id", "name", "network_id", "cidr", "tenant_id"], op)
                .await?;
        found.retain(|it| has_tags(it, &self.tags));
        let subnet = the_one(found, &described(Self::KIND, &wanted))?;
        self.reflect(&subnet);
        Ok(subnet.field("id"))
    }
}
