use ipnet::IpNet;
use serde_json::json;
use slipway_api::{Error, Result};
use slipway_openstack::{Collection, Object};
use slipway_openstack_server::entries::without_empty;
use slipway_plugin::{Context, Diagnostic, Partial, async_trait};

use crate::fields::{exclusive, text};
use crate::managed::{Managed, Placed, resource};
use crate::operation::Op;

resource! {
    /// Connects a router to a subnet. Its ID is the ID of the router's port in that subnet. A
    /// destroy disconnects the router from the subnet, and waits up to the delete timeout while the
    /// interface is still in use.
    pub(crate) struct RouterInterface {
        /// The ID of the router.
        #[tf(replace)]
        router_id: String,
        /// The ID of the subnet to connect. The router takes the subnet's gateway address. Without
        /// it, `port_id` must be set.
        #[tf(optional, computed, replace)]
        subnet_id: Option<String>,
        /// The ID of an existing port for the router to use. Without it, `subnet_id` must be set,
        /// and Neutron creates the port.
        #[tf(optional, computed, replace)]
        port_id: Option<String>,
        /// Whether a destroy first removes the router's static routes whose next hop is in this
        /// subnet. Such routes otherwise block the destroy. A change is only recorded in the state,
        /// and must be applied before the destroy.
        #[tf(default = false)]
        force_destroy: bool,
    }
}

impl RouterInterface {
    async fn port(&self, op: &Op<'_>) -> Result<Option<Object>> {
        let listing = Collection::PORTS.all().filter("device_id", &self.router_id);
        Ok(op.list(Collection::PORTS, listing).await?.into_iter().find(|port| {
            let subnets = port.each("fixed_ips", "subnet_id");
            port.id() == text(&self.port_id) || subnets.iter().any(|it| it == text(&self.subnet_id))
        }))
    }

    fn absorb(&mut self, port: &Object) -> bool {
        let subnets = port.each("fixed_ips", "subnet_id");
        self.router_id = port.field("device_id");
        self.port_id = Some(port.id().into());
        // IPv6 subnets of one network share a port, which outlives each of them.
        let subnet =
            self.subnet_id.get_or_insert_with(|| subnets.first().cloned().unwrap_or_default());
        !self.router_id.is_empty() && (subnet.is_empty() || subnets.contains(subnet))
    }

    async fn remove_routes(&self, op: &Op<'_>) -> Result<()> {
        let router = op.find(Collection::ROUTERS, &self.router_id).await?;
        let subnet = op.find(Collection::SUBNETS, text(&self.subnet_id)).await?;
        let range = subnet.and_then(|subnet| subnet.text("cidr").parse::<IpNet>().ok());
        let (Some(router), Some(range)) = (router, range) else { return Ok(()) };
        let is_elsewhere = |route: &Object| {
            !route.text("nexthop").parse().is_ok_and(|hop: std::net::IpAddr| range.contains(&hop))
        };
        let kept: Vec<_> =
            router.children("routes").into_iter().filter(is_elsewhere).map(|it| it.0).collect();
        op.call(Collection::ROUTERS.update(&self.router_id, json!({"routes": kept})))
            .await
            .map(drop)
    }
}

#[async_trait]
impl Managed for RouterInterface {
    const KIND: &'static str = "router interface";

    fn check(config: &Partial<'_, Self>, cx: &Context) {
        exclusive!(config, cx, Self::SUBNET_ID, Self::PORT_ID);
        if !config.is_set(Self::SUBNET_ID) && !config.is_set(Self::PORT_ID) {
            cx.report(Diagnostic::invalid("Set `subnet_id` or `port_id`."));
        }
    }

    async fn make(&mut self, op: &Op<'_>) -> Result<()> {
        let body = without_empty(json!({"subnet_id": self.subnet_id, "port_id": self.port_id}));
        let request =
            Collection::ROUTERS.one(&self.router_id).join("add_router_interface").put(body);
        match op.act(request, || async { Ok(self.port(op).await?.is_some()) }).await? {
            Some(reply) => {
                self.subnet_id = Some(reply.field("subnet_id"));
                self.port_id = Some(reply.field("port_id"));
            }
            None => {
                self.absorb(&self.port(op).await?.ok_or(Error::refused(
                    "the router's new port was deleted right after it was created. Apply again",
                ))?);
            }
        }
        self.id.clone_from(&self.port_id);
        Ok(())
    }

    async fn refresh(&mut self, op: &Op<'_>) -> Result<bool> {
        Ok(op.find(Collection::PORTS, self.id()).await?.is_some_and(|port| self.absorb(&port)))
    }

    async fn remove(&self, op: &Op<'_>) -> Result<()> {
        if self.force_destroy {
            self.remove_routes(op).await?;
        }
        let body = match text(&self.subnet_id) {
            "" => json!({"port_id": self.id}),
            subnet => json!({"subnet_id": subnet}),
        };
        let router = Collection::ROUTERS.one(&self.router_id);
        op.release_by_deadline(router.join("remove_router_interface").put(body)).await
    }
}
