use serde_json::{Value as Json, json};
use slipway_api::Result;
use slipway_openstack::{Collection, Object};
use slipway_openstack_server::entries::without_empty;
use slipway_plugin::{Context, Diagnostic, Model, Partial, Plan, async_trait};

use super::object::{self, Neutron, neutron_resource};
use super::wanted::Wanted;
use crate::fields::{Address, Mirror, NO_LIST, Wire, exclusive, is_filled, mirror, text};
use crate::managed::{Managed, Placed, reopen};
use crate::operation::Op;

neutron_resource! {
    /// Manages a Neutron router. A destroy deletes the router, and fails while the router still has
    /// interfaces.
    pub(crate) struct Router {
        /// The router's name. Empty by default.
        #[tf(default = "")]
        name: String,
        /// Whether the router is administratively up, and so forwards traffic. Without it, a new
        /// router is up.
        #[tf(optional, computed)]
        admin_state_up: Option<bool>,
        /// Whether the router is distributed (DVR), and so runs on every compute host. Without it,
        /// the cloud's default applies.
        #[tf(optional, computed, replace)]
        distributed: Option<bool>,
        /// The ID of a router flavor. Without it, the cloud's default applies.
        #[tf(optional, computed, replace)]
        flavor_id: Option<String>,
        /// The availability zones to run the router in. Without it, the cloud chooses.
        #[tf(optional, computed, replace)]
        availability_zone_hints: Option<Vec<String>>,
        /// The ID of the external network for the router's gateway. Without it, a new router has no
        /// gateway, and an existing router keeps the one that it has.
        #[tf(optional, computed)]
        external_network_id: Option<String>,
        /// The ID of a QoS policy for the gateway. None by default.
        #[tf(optional, computed)]
        external_qos_policy_id: Option<String>,
        /// Whether the gateway translates source addresses (SNAT). Without it, the cloud's default
        /// applies.
        #[tf(optional, computed)]
        enable_snat: Option<bool>,
        /// The IDs of external subnets to try in order for the gateway, until one has a free
        /// address. Without it, Neutron chooses. A change is only recorded, because the argument
        /// counts only at creation.
        #[tf(default = NO_LIST)]
        external_subnet_ids: Vec<String>,
        /// The gateway's addresses on the external network. Without it, Neutron chooses.
        #[tf(block)]
        external_fixed_ip: Vec<GatewayAddress>,
        /// Workarounds for the limits of some clouds. A change is only recorded, because the
        /// options count only at creation.
        #[tf(block)]
        vendor_options: Option<VendorOptions>,
    }
}

mirror!(Router: name, admin_state_up, distributed, flavor_id, availability_zone_hints);

#[derive(Model, Clone, Default)]
pub(crate) struct GatewayAddress {
    /// The ID of the external subnet to take the address from. Without it, Neutron chooses.
    #[tf(optional, computed)]
    subnet_id: Option<String>,
    /// The gateway's IP address. Without it, Neutron chooses.
    #[tf(optional, computed)]
    ip_address: Option<Address>,
}

mirror!(GatewayAddress: subnet_id, ip_address);

#[derive(Model, Clone)]
pub(crate) struct VendorOptions {
    /// Whether to create the router first, and set its gateway in a second API call.
    #[tf(default = false)]
    set_router_gateway_after_create: bool,
}

const GATEWAY: &str = "external_gateway_info";

impl Neutron for Router {
    const OF: Collection = Collection::ROUTERS;

    fn fields(&self) -> Wanted {
        let mut fields = Wanted::from(self.mirrored());
        if !text(&self.external_network_id).is_empty() {
            fields[GATEWAY] = without_empty(json!({
                "network_id": self.external_network_id,
                "qos_policy_id": self.external_qos_policy_id,
                "enable_snat": self.enable_snat,
                "external_fixed_ips": self.external_fixed_ip.to_json(),
            }));
        }
        fields
    }

    /// Naming SNAT or an address takes an administrator, even to leave it as it is.
    fn amend(&self, changes: &mut Json, actual: &Object) {
        if let Some(gateway) = changes.get_mut(GATEWAY).and_then(Json::as_object_mut) {
            gateway.retain(|name, value| match name.as_str() {
                "network_id" => true,
                "enable_snat" => *value == false || actual[GATEWAY][name] == false,
                _ => *value != actual[GATEWAY][name],
            });
        }
    }

    fn absorb(&mut self, actual: &Object) {
        let gateway = &actual[GATEWAY];
        self.external_network_id = Wire::from_json(&gateway["network_id"]);
        self.external_qos_policy_id = Wire::from_json(&gateway["qos_policy_id"]);
        self.enable_snat = Wire::from_json(&gateway["enable_snat"]);
        let mut addresses: Vec<GatewayAddress> = Wire::from_json(&gateway["external_fixed_ips"]);
        let place = |it: &GatewayAddress| {
            self.external_fixed_ip.iter().position(|known| known.subnet_id == it.subnet_id)
        };
        addresses.sort_by_key(|it| place(it).unwrap_or(usize::MAX));
        self.external_fixed_ip = addresses;
    }
}

#[async_trait]
impl Managed for Router {
    const KIND: &'static str = "router";
    const CHOSEN: &'static [&'static str] = &["external_fixed_ip"];

    fn check(config: &Partial<'_, Self>, cx: &Context) {
        exclusive!(config, cx, Self::EXTERNAL_FIXED_IP, Self::EXTERNAL_SUBNET_IDS);
        let describes_gateway = config.is_set(Self::ENABLE_SNAT)
            || config.is_set(Self::EXTERNAL_FIXED_IP)
            || is_filled(config, Self::EXTERNAL_QOS_POLICY_ID)
            || is_filled(config, Self::EXTERNAL_SUBNET_IDS);
        if describes_gateway && !config.is_set(Self::EXTERNAL_NETWORK_ID) {
            let detail = "`enable_snat`, `external_fixed_ip`, `external_qos_policy_id` and \
                          `external_subnet_ids` configure the router's gateway, so they need \
                          `external_network_id`.";
            cx.report(Diagnostic::invalid(detail).at(Self::EXTERNAL_NETWORK_ID));
        }
    }

    fn refine(plan: &mut Plan<Self>, prior: &Self, _: &Context) {
        if plan.may_change(Self::EXTERNAL_NETWORK_ID) {
            reopen(plan, Self::ENABLE_SNAT);
            if plan.planned().get(Self::EXTERNAL_FIXED_IP).map(|it| it.to_json())
                == Some(prior.external_fixed_ip.to_json())
            {
                plan.set_unknown(Self::EXTERNAL_FIXED_IP);
            }
        }
    }

    async fn make(&mut self, op: &Op<'_>) -> Result<()> {
        let is_late =
            self.vendor_options.as_ref().is_some_and(|it| it.set_router_gateway_after_create);
        let mut fields = self.fields();
        if fields[GATEWAY].is_null() || !is_late && self.external_subnet_ids.is_empty() {
            return object::create(self, fields, op).await.map(drop);
        }
        let gateway = fields[GATEWAY].take();
        object::create(self, fields, op).await?;
        object::in_first_free_subnet(&self.external_subnet_ids, |subnet| {
            let mut gateway = gateway.clone();
            if let Some(subnet) = subnet {
                gateway["external_fixed_ips"] = json!([{"subnet_id": subnet}]);
            }
            op.call(Self::OF.update(self.id(), json!({GATEWAY: gateway})))
        })
        .await?;
        self.refresh(op).await.map(drop)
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
