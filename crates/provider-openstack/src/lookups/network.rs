use serde_json::json;
use slipway_api::Result;
use slipway_openstack::Collection;
use slipway_openstack_server::lookup::the_one;
use slipway_plugin::{Set, async_trait};

use super::{Lookup, described, has_tags, lookup, matching};
use crate::fields::{Mirror, Prefix, mirror};
use crate::network::Segment;
use crate::operation::Op;

const OF: Collection = Collection::NETWORKS;

lookup! {
    /// The one network that has all that is set.
    pub(crate) struct Network {
        /// Its ID.
        #[tf(optional, computed)]
        network_id: Option<String>,
        /// Its name.
        #[tf(optional, computed)]
        name: Option<String>,
        /// Its description.
        #[tf(optional, computed)]
        description: Option<String>,
        /// Such as `ACTIVE`.
        #[tf(optional, computed)]
        status: Option<String>,
        /// The range of one of its subnets.
        matching_subnet_cidr: Option<Prefix>,
        /// The project that owns it.
        #[tf(optional, computed)]
        tenant_id: Option<String>,
        /// Whether routers may use it as their gateway.
        #[tf(optional, computed)]
        external: Option<bool>,
        /// Whether VLAN tags pass through it.
        #[tf(optional, computed)]
        transparent_vlan: Option<bool>,
        /// The largest packet, in bytes.
        #[tf(optional, computed)]
        mtu: Option<u32>,
        /// Tags that it has.
        tags: Option<Set<String>>,
        /// All of its tags.
        #[tf(computed)]
        all_tags: Option<Set<String>>,
        /// Whether it carries traffic, as `"true"` or `"false"`.
        #[tf(computed)]
        admin_state_up: Option<String>,
        /// Whether other projects may use it, as `"true"` or `"false"`.
        #[tf(computed)]
        shared: Option<String>,
        /// The zones for its DHCP agents.
        #[tf(computed)]
        availability_zone_hints: Option<Vec<String>>,
        /// The DNS domain of its ports.
        #[tf(computed)]
        dns_domain: Option<String>,
        /// The IDs of its subnets.
        #[tf(computed)]
        subnets: Option<Vec<String>>,
        /// The physical segments behind it, for an administrator.
        #[tf(computed)]
        segments: Option<Set<Segment>>,
    }
}

mirror! {
    Network: network_id as "id", name, description, status, tenant_id, external as "router:external",
    transparent_vlan as "vlan_transparent", mtu, all_tags as "tags", availability_zone_hints, dns_domain, subnets
}

#[async_trait]
impl Lookup for Network {
    const KIND: &'static str = "network";

    async fn find(&mut self, op: &Op<'_>) -> Result<String> {
        self.mtu.take_if(|it| *it == 0);
        let mut wanted = self.mirrored();
        let mut found = matching(OF, OF.all(), &wanted, &["id", "name", "tenant_id"], op).await?;
        found.retain(|it| has_tags(it, &self.tags));
        if let Some(Prefix(cidr)) = self.matching_subnet_cidr.as_ref().filter(|it| !it.0.is_empty())
        {
            let of = Collection::SUBNETS;
            let subnets = matching(of, of.all(), &json!({"cidr": cidr}), &["cidr"], op).await?;
            found.retain(|network| subnets.iter().any(|it| it["network_id"] == network["id"]));
            wanted["matching_subnet_cidr"] = cidr.as_str().into();
        }
        let network = the_one(found, &described(Self::KIND, &wanted))?;
        self.reflect(&network);
        self.admin_state_up = Some(network.field::<bool>("admin_state_up").to_string());
        self.shared = Some(network.field::<bool>("shared").to_string());
        self.segments = Some(Segment::of(&network));
        Ok(network.field("id"))
    }
}
