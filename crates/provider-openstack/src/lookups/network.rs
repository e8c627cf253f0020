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
    /// Finds a network. Exactly one network must match all the arguments that are set, or the read
    /// fails. Arguments that describe the network and are not set are filled in from the result.
    pub(crate) struct Network {
        /// The network's ID. Without it, any ID matches.
        #[tf(optional, computed)]
        network_id: Option<String>,
        /// The network's name. Without it, any name matches.
        #[tf(optional, computed)]
        name: Option<String>,
        /// The network's description. Without it, any description matches.
        #[tf(optional, computed)]
        description: Option<String>,
        /// The network's status, such as `ACTIVE`. Without it, any status matches.
        #[tf(optional, computed)]
        status: Option<String>,
        /// The address range, in CIDR notation, that one of the network's subnets must have.
        matching_subnet_cidr: Option<Prefix>,
        /// The ID of the project that owns the network. Without it, any owner matches.
        #[tf(optional, computed)]
        tenant_id: Option<String>,
        /// Whether the network is external, so that routers can use it as their gateway. Without
        /// it, both kinds match.
        #[tf(optional, computed)]
        external: Option<bool>,
        /// Whether the network passes VLAN-tagged traffic through. Without it, both kinds match.
        #[tf(optional, computed)]
        transparent_vlan: Option<bool>,
        /// The network's MTU, in bytes. Without it, any MTU matches.
        #[tf(optional, computed)]
        mtu: Option<u32>,
        /// Tags that the network must all have.
        tags: Option<Set<String>>,
        /// All tags of the network.
        #[tf(computed)]
        all_tags: Option<Set<String>>,
        /// Whether the network is administratively up, as the string `"true"` or `"false"`.
        #[tf(computed)]
        admin_state_up: Option<String>,
        /// Whether other projects may use the network, as the string `"true"` or `"false"`.
        #[tf(computed)]
        shared: Option<String>,
        /// The availability zones that were requested for the network's DHCP agents.
        #[tf(computed)]
        availability_zone_hints: Option<Vec<String>>,
        /// The DNS domain of the network's ports.
        #[tf(computed)]
        dns_domain: Option<String>,
        /// The IDs of the network's subnets.
        #[tf(computed)]
        subnets: Option<Vec<String>>,
        /// The physical segments behind the network. Only an administrator can see them.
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
