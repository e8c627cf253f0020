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
    /// The one subnet that has all that is set.
    pub(crate) struct Subnet {
        /// Its ID.
        #[tf(optional, computed)]
        subnet_id: Option<String>,
        /// Its name.
        #[tf(optional, computed)]
        name: Option<String>,
        /// Its description.
        #[tf(optional, computed)]
        description: Option<String>,
        /// Its network.
        #[tf(optional, computed)]
        network_id: Option<String>,
        /// The project that owns it.
        #[tf(optional, computed)]
        tenant_id: Option<String>,
        /// Its range.
        #[tf(optional, computed)]
        cidr: Option<Prefix>,
        /// 4 or 6.
        #[tf(optional, computed)]
        ip_version: Option<u32>,
        /// The router's address.
        #[tf(optional, computed)]
        gateway_ip: Option<Address>,
        /// Whether Neutron serves DHCP on it.
        dhcp_enabled: Option<bool>,
        /// Whether ports' addresses get DNS records.
        #[tf(optional, computed)]
        dns_publish_fixed_ip: Option<bool>,
        /// How hosts get IPv6 addresses.
        #[tf(optional, computed)]
        ipv6_address_mode: Option<String>,
        /// What the router advertises.
        #[tf(optional, computed)]
        ipv6_ra_mode: Option<String>,
        /// The segment of a routed network.
        #[tf(optional, computed)]
        segment_id: Option<String>,
        /// The subnet pool that its range came from.
        #[tf(optional, computed)]
        subnetpool_id: Option<String>,
        /// Tags that it has.
        tags: Option<Set<String>>,
        /// All of its tags.
        #[tf(computed)]
        all_tags: Option<Set<String>>,
        /// Whether Neutron serves DHCP.
        #[tf(computed)]
        enable_dhcp: Option<bool>,
        /// The parts of the range that Neutron hands out.
        #[tf(computed)]
        allocation_pools: Option<Vec<Pool>>,
        /// The DNS servers that DHCP offers.
        #[tf(computed)]
        dns_nameservers: Option<Set<String>>,
        /// The routes that DHCP offers.
        #[tf(computed)]
        host_routes: Option<Vec<Route>>,
        /// The owners of ports that may use it.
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
    /// Where it leads.
    destination_cidr: String,
    /// The router on the way.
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
