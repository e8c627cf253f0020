use serde_json::Value as Json;
use slipway_api::Result;
use slipway_openstack::{Collection, Object};
use slipway_plugin::{Context, Diagnostic, Intent, Model, Partial, Plan, Set, async_trait};

use super::object::{self, Neutron, neutron_resource};
use super::wanted::Wanted;
use crate::fields::{Address, Mirror, NO_LIST, Prefix, exclusive, mirror};
use crate::managed::{Managed, Placed, reopen};
use crate::operation::Op;

const IPV6_MODES: &[&str] = &["", "slaac", "dhcpv6-stateful", "dhcpv6-stateless"];

neutron_resource! {
    /// Manages a subnet, which is a range of addresses on a network. A destroy deletes the subnet,
    /// and waits up to the delete timeout while ports still have addresses in it.
    pub(crate) struct Subnet {
        /// The ID of the subnet's network.
        #[tf(replace)]
        network_id: String,
        /// The subnet's name. Empty by default.
        #[tf(default = "")]
        name: String,
        /// The subnet's address range, in CIDR notation. Without it, the range comes from
        /// `subnetpool_id`.
        #[tf(optional, computed, replace)]
        cidr: Option<Prefix>,
        /// The ID of the subnet pool to take the address range from. None by default.
        #[tf(optional, computed, replace)]
        subnetpool_id: Option<String>,
        /// The prefix length of the range to take from the subnet pool. 0 stands for the pool's
        /// default.
        #[tf(default = 0, replace, unrecorded, range = 0..=128)]
        prefix_length: u32,
        /// The subnet's IP version, 4 or 6.
        #[tf(default = 4, replace, check = ip_version)]
        ip_version: u32,
        /// The address of the subnet's gateway. Defaults to the first address of the range.
        #[tf(optional, computed)]
        gateway_ip: Option<Address>,
        /// Whether the subnet has no gateway.
        #[tf(default = false)]
        no_gateway: bool,
        /// Whether Neutron serves DHCP on the subnet.
        #[tf(default = true)]
        enable_dhcp: bool,
        /// The DNS servers that DHCP offers to hosts. Without it, the cloud's default applies.
        #[tf(default = NO_LIST)]
        dns_nameservers: Vec<Address>,
        /// Whether the addresses of the subnet's ports get DNS records.
        #[tf(default = false)]
        dns_publish_fixed_ip: bool,
        /// How hosts get their IPv6 addresses. None by default.
        #[tf(optional, computed, replace, one_of = IPV6_MODES)]
        ipv6_address_mode: Option<String>,
        /// The mode of the IPv6 router advertisements that Neutron sends. None by default.
        #[tf(optional, computed, replace, one_of = IPV6_MODES)]
        ipv6_ra_mode: Option<String>,
        /// The ID of the subnet's segment in a routed network. None by default. A change is planned
        /// in place, but the apply fails if the subnet already has a segment or the network has
        /// several.
        #[tf(default = "")]
        segment_id: String,
        /// The device owners whose ports may get an address from the subnet. An empty list allows
        /// any port. Without it, the subnet's current value is left alone.
        #[tf(default = NO_LIST)]
        service_types: Option<Vec<String>>,
        /// The parts of the address range from which Neutron assigns addresses. Defaults to the
        /// entire range except the gateway.
        #[tf(block)]
        allocation_pool: Set<Pool>,
    }
}

mirror! {
    Subnet: network_id, name, cidr, subnetpool_id, ip_version, gateway_ip, enable_dhcp, dns_nameservers,
    dns_publish_fixed_ip, ipv6_address_mode, ipv6_ra_mode, segment_id, service_types,
    allocation_pool as "allocation_pools"
}

#[derive(Model, Clone, Default)]
pub(crate) struct Pool {
    /// The first address of the pool.
    start: Address,
    /// The last address of the pool.
    end: Address,
}

mirror!(Pool: start, end);

fn ip_version(version: u32) -> Result<(), String> {
    if [4, 6].contains(&version) { Ok(()) } else { Err(format!("{version} is neither 4 nor 6.")) }
}

impl Neutron for Subnet {
    const OF: Collection = Collection::SUBNETS;

    fn fields(&self) -> Wanted {
        let mut fields = Wanted::from(self.mirrored());
        if self.no_gateway {
            fields.force("gateway_ip", Json::Null);
        }
        fields
    }

    fn absorb(&mut self, actual: &Object) {
        self.no_gateway = actual["gateway_ip"].is_null();
    }
}

#[async_trait]
impl Managed for Subnet {
    const KIND: &'static str = "subnet";
    const CHOSEN: &'static [&'static str] = &["allocation_pool"];

    fn check(config: &Partial<'_, Self>, cx: &Context) {
        exclusive!(config, cx, Self::CIDR, Self::PREFIX_LENGTH);
        exclusive!(config, cx, Self::GATEWAY_IP, Self::NO_GATEWAY);
        let cidr = config.value(Self::CIDR).filter(|cidr| !cidr.0.is_empty());
        if let (Some(Prefix(cidr)), Some(version)) = (cidr, config.get(Self::IP_VERSION))
            && cidr.contains(':') != (version == 6)
        {
            let detail =
                format!("{cidr} is not an IPv{version} range. Set `ip_version` to match `cidr`.");
            cx.report(Diagnostic::invalid(detail).at(Self::CIDR));
        }
    }

    /// Were it `computed`, an empty list could not clear it.
    async fn reinterpret(intent: &mut Intent<Self>, _: Option<&Op<'_>>, _: &Context) -> Result<()> {
        if !intent.config().is_set(Self::SERVICE_TYPES) {
            intent.keep(Self::SERVICE_TYPES);
        }
        Ok(())
    }

    fn refine(plan: &mut Plan<Self>, _: &Self, _: &Context) {
        if plan.may_change(Self::NO_GATEWAY) {
            reopen(plan, Self::GATEWAY_IP);
        }
    }

    async fn make(&mut self, op: &Op<'_>) -> Result<()> {
        let mut fields = self.fields();
        // A cloud without its extension refuses even false.
        fields["dns_publish_fixed_ip"] = self.dns_publish_fixed_ip.then_some(true).into();
        fields["prefixlen"] = Some(self.prefix_length).filter(|length| *length > 0).into();
        object::create(self, fields, op).await.map(drop)
    }

    async fn refresh(&mut self, op: &Op<'_>) -> Result<bool> {
        Ok(object::read(self, op).await?.is_some())
    }

    async fn adopt(&mut self, op: &Op<'_>) -> Result<bool> {
        Ok(object::adopt(self, op).await?.is_some())
    }

    async fn change(&mut self, prior: &Self, op: &Op<'_>) -> Result<()> {
        // Neutron chooses a gateway only for a new subnet.
        if prior.no_gateway && !self.no_gateway && self.gateway_ip.is_none() {
            let range = prior.cidr.as_ref().and_then(|it| it.0.parse::<ipnet::IpNet>().ok());
            self.gateway_ip =
                range.and_then(|it| it.hosts().next()).map(|it| Address(it.to_string()));
        }
        object::update(self, prior, op).await.map(drop)
    }

    async fn remove(&self, op: &Op<'_>) -> Result<()> {
        op.release_by_deadline(Self::OF.one(self.id()).delete()).await
    }
}
