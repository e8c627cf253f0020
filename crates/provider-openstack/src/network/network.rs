use serde_json::{Value as Json, json};
use slipway_api::Result;
use slipway_openstack::{Collection, Object};
use slipway_plugin::{Model, Set, async_trait};

use super::object::{self, Neutron, neutron_resource};
use super::wanted::Wanted;
use crate::fields::{Mirror, Wire, mirror};
use crate::managed::Managed;
use crate::operation::Op;

neutron_resource! {
    /// Manages a Neutron network. A destroy deletes the network, and fails while servers or routers
    /// still have ports on it.
    pub(crate) struct Network {
        /// The network's name. Empty by default.
        #[tf(default = "")]
        name: String,
        /// Whether the network is administratively up, and so carries traffic. Without it, a new
        /// network is up.
        #[tf(optional, computed)]
        admin_state_up: Option<bool>,
        /// Whether other projects may use the network. Without it, a new network is not shared.
        #[tf(optional, computed)]
        shared: Option<bool>,
        /// Whether the network is external, so that routers can use it as their gateway. Without
        /// it, a new network is not external.
        #[tf(optional, computed)]
        external: Option<bool>,
        /// Whether new ports on the network get port security (security groups and anti-spoofing).
        /// Without it, the cloud's default applies.
        #[tf(optional, computed)]
        port_security_enabled: Option<bool>,
        /// The network's MTU, in bytes. Without it, the cloud chooses.
        #[tf(optional, computed)]
        mtu: Option<u32>,
        /// The DNS domain of the network's ports, ending with a dot. None by default.
        #[tf(optional, computed)]
        dns_domain: Option<String>,
        /// The ID of the network's QoS policy. Without it, the cloud's default applies.
        #[tf(optional, computed)]
        qos_policy_id: Option<String>,
        /// Whether the network passes VLAN-tagged traffic through. Without it, the cloud's default
        /// applies.
        #[tf(optional, computed, replace)]
        transparent_vlan: Option<bool>,
        /// The availability zones to run the network's DHCP agents in. Without it, the cloud
        /// chooses.
        #[tf(optional, computed, replace)]
        availability_zone_hints: Option<Set<String>>,
        /// The physical segments behind the network. Only an administrator may set or see them.
        /// Without it, the cloud chooses.
        #[tf(block)]
        segments: Set<Segment>,
    }
}

mirror! {
    Network: name, admin_state_up, shared, external as "router:external", port_security_enabled, mtu,
    dns_domain, qos_policy_id, transparent_vlan as "vlan_transparent", availability_zone_hints
}

#[derive(Model, Clone, Default)]
pub(crate) struct Segment {
    /// The name of the physical network in Neutron's configuration. None by default. A change is
    /// planned in place, but Neutron refuses it, so the apply fails.
    #[tf(default = "")]
    physical_network: String,
    /// The segment's type, such as `flat`, `vlan` or `vxlan`. Without it, the cloud chooses. A
    /// change is planned in place, but Neutron refuses it, so the apply fails.
    #[tf(default = "")]
    network_type: String,
    /// The segment's VLAN ID or tunnel ID. Without it, the cloud chooses. A change is planned in
    /// place, but the apply fails if the network has several segments, or ports whose driver cannot
    /// follow the change.
    #[tf(optional, computed)]
    segmentation_id: Option<u32>,
}

mirror! {
    Segment: physical_network as "provider:physical_network", network_type as "provider:network_type",
    segmentation_id as "provider:segmentation_id"
}

impl Segment {
    /// A network with one segment holds its fields itself. Only an administrator sees either form.
    pub fn of(network: &Object) -> Set<Self> {
        match network["provider:network_type"] {
            Json::Null => Wire::from_json(&network["segments"]),
            _ => Set(vec![Wire::from_json(network)]),
        }
    }
}

impl Neutron for Network {
    const OF: Collection = Collection::NETWORKS;

    fn fields(&self) -> Wanted {
        let mut fields = Wanted::from(self.mirrored());
        match &self.segments.0[..] {
            [only] => only.to_json().as_object().into_iter().flatten().for_each(|(name, value)| {
                fields[name] = if *value == json!(0) { Json::Null } else { value.clone() };
            }),
            _ => fields["segments"] = self.segments.to_json(),
        }
        fields
    }

    fn absorb(&mut self, actual: &Object) {
        self.segments = Segment::of(actual);
    }
}

#[async_trait]
impl Managed for Network {
    const KIND: &'static str = "network";
    const CHOSEN: &'static [&'static str] = &["segments"];

    async fn make(&mut self, op: &Op<'_>) -> Result<()> {
        let mut fields = self.fields();
        // A cloud without its extension refuses even false.
        fields["router:external"] = self.external.filter(|it| *it).into();
        fields["vlan_transparent"] = self.transparent_vlan.filter(|it| *it).into();
        object::create(self, fields, op).await.map(drop)
    }

    async fn refresh(&mut self, op: &Op<'_>) -> Result<bool> {
        Ok(object::read(self, op).await?.is_some())
    }

    async fn adopt(&mut self, op: &Op<'_>) -> Result<bool> {
        Ok(object::adopt(self, op).await?.is_some())
    }

    async fn change(&mut self, prior: &Self, op: &Op<'_>) -> Result<()> {
        object::update(self, prior, op).await.map(drop)
    }

    async fn remove(&self, op: &Op<'_>) -> Result<()> {
        object::delete(self, op).await
    }
}
