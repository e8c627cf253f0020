use serde_json::Value as Json;
use slipway_api::{Error, Kind, Result};
use slipway_openstack::{Collection, Object};
use slipway_openstack_server::lookup::id_of;
use slipway_openstack_server::lookup::is_uuid;
use slipway_plugin::{Context, Intent, Partial, Plan, async_trait};

use super::object::{self, Neutron, neutron_resource};
use crate::fields::{Address, NO_LIST, Wire, exclusive, mirror, report_pointless, text};
use crate::managed::{Managed, Placed, edited, reopen};
use crate::operation::Op;

neutron_resource! {
    /// Allocates a floating IP, which is an address on an external network. A destroy releases the
    /// address, and you may not be able to get the same one again.
    pub(crate) struct FloatingIp {
        /// The name or ID of the external network to allocate from. Switching between the name and
        /// the ID of the same network is not a change. Defaults to `OS_POOL_NAME`.
        #[tf(optional, computed, replace)]
        pool: Option<String>,
        /// The floating IP's address. Usually only an administrator may choose it. Without it,
        /// Neutron chooses a free address.
        #[tf(optional, computed, replace)]
        address: Option<Address>,
        /// The ID of the port that receives the floating IP's traffic. Without it, this resource
        /// leaves any association alone.
        #[tf(optional, computed)]
        port_id: Option<String>,
        /// The port's address that receives the traffic, for a port with several. Without it,
        /// Neutron chooses.
        #[tf(optional, computed)]
        fixed_ip: Option<Address>,
        /// The ID of the external subnet to allocate the address from. Without it, Neutron chooses.
        /// A change is only recorded, because the argument counts only at creation.
        #[tf(optional, computed, unrecorded)]
        subnet_id: Option<String>,
        /// The IDs of external subnets to try in order, until one has a free address. Without it,
        /// `subnet_id` applies. A change is only recorded, because the argument counts only at
        /// creation.
        #[tf(default = NO_LIST)]
        subnet_ids: Vec<String>,
        /// The floating IP's DNS name. None by default.
        #[tf(optional, computed, replace)]
        dns_name: Option<String>,
        /// The floating IP's DNS domain, ending with a dot. None by default.
        #[tf(optional, computed, replace)]
        dns_domain: Option<String>,
    }
}

mirror! {
    FloatingIp: address as "floating_ip_address", port_id, fixed_ip as "fixed_ip_address", dns_name, dns_domain
}

async fn pool_id(pool: &str, op: &Op<'_>) -> Result<String> {
    if is_uuid(pool) {
        return Ok(pool.to_owned());
    }
    let listing = Collection::NETWORKS.all().filter("router:external", true).filter("name", pool);
    id_of(Collection::NETWORKS, listing, pool, op).await
}

impl Neutron for FloatingIp {
    const OF: Collection = Collection::FLOATING_IPS;

    /// Neutron associates it anew at every update, and must be told which of a port's addresses.
    fn amend(&self, changes: &mut Json, actual: &Object) {
        if changes.get("fixed_ip_address").is_some() {
            changes["port_id"] = self.port_id.to_json();
        } else if changes.get("port_id").is_none() && actual["port_id"].is_string() {
            for name in ["port_id", "fixed_ip_address"] {
                changes[name] = actual[name].clone();
            }
        }
    }
}

#[async_trait]
impl Managed for FloatingIp {
    const KIND: &'static str = "floating IP";

    fn check(config: &Partial<'_, Self>, cx: &Context) {
        exclusive!(config, cx, Self::SUBNET_ID, Self::SUBNET_IDS);
    }

    /// Another name for the same network must not cost the address.
    async fn reinterpret(
        intent: &mut Intent<Self>,
        op: Option<&Op<'_>>,
        _: &Context,
    ) -> Result<()> {
        let (Some(prior), Some(op)) = (intent.prior(), op) else { return Ok(()) };
        if let Some(pool) = edited(intent, Self::POOL, &prior.pool)
            && op.get(Self::OF, prior.id()).await?["floating_network_id"]
                == pool_id(&pool, op).await?
        {
            intent.keep(Self::POOL);
        }
        Ok(())
    }

    fn refine(plan: &mut Plan<Self>, prior: &Self, cx: &Context) {
        if plan.may_change(Self::PORT_ID) {
            reopen(plan, Self::FIXED_IP);
        }
        if plan.is_update() && plan.may_change(Self::SUBNET_ID) && prior.subnet_id.is_some() {
            report_pointless(
                Self::SUBNET_ID,
                "The address stays the same, because `subnet_id` counts only when an address is \
                 allocated. To release this address and allocate one from the new subnet, apply \
                 with `-replace`.",
                cx,
            );
        }
    }

    async fn make(&mut self, op: &Op<'_>) -> Result<()> {
        self.pool = self.pool.take().or_else(|| op.cx.environment().text(&["OS_POOL_NAME"]));
        if self.pool.is_none() {
            return Err(Error::refused("set `pool` to the name of an external network"));
        }
        let network = pool_id(text(&self.pool), op).await?;
        let (wanted, network) = (&*self, &network);
        *self = object::in_first_free_subnet(&wanted.subnet_ids, |subnet| async move {
            let mut made =
                Self { subnet_id: subnet.or(wanted.subnet_id.clone()), ..wanted.clone() };
            let mut fields = made.fields();
            fields["floating_network_id"] = network.to_json();
            fields["subnet_id"] = made.subnet_id.to_json();
            object::create(&mut made, fields, op).await?;
            Ok(made)
        })
        .await?;
        Ok(())
    }

    async fn refresh(&mut self, op: &Op<'_>) -> Result<bool> {
        Ok(object::read(self, op).await?.is_some())
    }

    async fn change(&mut self, prior: &Self, op: &Op<'_>) -> Result<()> {
        object::update(self, prior, op).await.map(drop)
    }

    async fn remove(&self, op: &Op<'_>) -> Result<()> {
        object::delete(self, op).await
    }

    async fn adopt(&mut self, op: &Op<'_>) -> Result<bool> {
        let Some(actual) = object::adopt(self, op).await? else { return Ok(false) };
        let network = actual.text("floating_network_id");
        self.pool = Some(match op.get(Collection::NETWORKS, network).await {
            Err(error) if error.kind == Kind::Missing => network.to_owned(),
            found => found?.field("name"),
        });
        Ok(true)
    }
}
