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
    /// A range of addresses on a network.
    pub(crate) struct Subnet {
        /// The network.
        #[tf(replace)]
        network_id: String,
        /// A name.
        #[tf(default = "")]
        name: String,
        /// The range, unless it comes from a subnet pool.
        #[tf(optional, computed, replace)]
        cidr: Option<Prefix>,
        /// The subnet pool to take the range from.
        #[tf(optional, computed, replace)]
        subnetpool_id: Option<String>,
        /// The size of the range to take from the pool.
        #[tf(default = 0, replace, unrecorded, range = 0..=128)]
        prefix_length: u32,
        /// 4 or 6.
        #[tf(default = 4, replace, check = ip_version)]
        ip_version: u32,
        /// The router's address. By default, the first of the range.
        #[tf(optional, computed)]
        gateway_ip: Option<Address>,
        /// Have no gateway.
        #[tf(default = false)]
        no_gateway: bool,
        /// Whether Neutron serves DHCP.
        #[tf(default = true)]
        enable_dhcp: bool,
        /// The DNS servers that DHCP offers.
        #[tf(default = NO_LIST)]
        dns_nameservers: Vec<Address>,
        /// Whether ports' addresses get DNS records.
        #[tf(default = false)]
        dns_publish_fixed_ip: bool,
        /// How hosts get IPv6 addresses.
        #[tf(optional, computed, replace, one_of = IPV6_MODES)]
        ipv6_address_mode: Option<String>,
        /// What the router advertises.
        #[tf(optional, computed, replace, one_of = IPV6_MODES)]
        ipv6_ra_mode: Option<String>,
        /// The segment of a routed network.
        #[tf(default = "")]
        segment_id: String,
        /// The owners of ports that may use it. Unless it is set, they are left alone.
        #[tf(default = NO_LIST)]
        service_types: Option<Vec<String>>,
        /// The parts of the range that Neutron hands out. By default, all but the gateway.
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
    /// The first address.
    start: Address,
    /// The last address.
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
            let detail = format!("{cidr} is not of `ip_version` {version}.");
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
