//! Two ways to point a floating IP at something. Both set its port in Neutron.

use serde_json::json;
use slipway_api::{Error, Result};
use slipway_openstack::{Collection, Object};
use slipway_openstack_server::entries::without_empty;
use slipway_openstack_server::lookup::is_uuid;
use slipway_plugin::{Context, Plan, async_trait};

use crate::fields::{Address, Wire};
use crate::managed::{Managed, Placed, reopen, resource};
use crate::operation::Op;

const OF: Collection = Collection::FLOATING_IPS;

resource! {
    /// Associates a floating IP with a port. Its ID is the floating IP's ID. A destroy
    /// disassociates the floating IP, which stays allocated to the project.
    pub(crate) struct PortAssociation {
        /// The floating IP's address or ID.
        #[tf(replace)]
        floating_ip: String,
        /// The ID of the port that receives the floating IP's traffic.
        port_id: String,
        /// The port's address that receives the traffic, for a port with several. Without it,
        /// Neutron chooses.
        #[tf(optional, computed)]
        fixed_ip: Option<Address>,
    }
}

resource! {
    /// Associates a floating IP with a server. Its ID is `FLOATING_IP/INSTANCE_ID/FIXED_IP`, where
    /// the last part may be empty. A destroy disassociates the floating IP, which stays allocated
    /// to the project.
    pub(crate) struct ServerAssociation {
        /// The floating IP's address.
        #[tf(replace)]
        floating_ip: String,
        /// The ID of the server that receives the floating IP's traffic.
        #[tf(replace)]
        instance_id: String,
        /// The server's address that receives the traffic. Defaults to the server's first IPv4
        /// address.
        #[tf(default = "", replace)]
        fixed_ip: Address,
        /// Whether to wait until Nova also lists the floating IP among the server's addresses. A
        /// change is only recorded, because the argument counts only at creation.
        #[tf(default = false)]
        wait_until_associated: bool,
    }
}

async fn find(floating_ip: &str, op: &Op<'_>) -> Result<Option<Object>> {
    if is_uuid(floating_ip) {
        return op.find(OF, floating_ip).await;
    }
    let found = op.list(OF, OF.all().filter("floating_ip_address", floating_ip)).await?;
    Ok(found.into_iter().find(|it| it["floating_ip_address"] == floating_ip))
}

async fn point(floating_ip: &str, port: &str, fixed_ip: &str, op: &Op<'_>) -> Result<Object> {
    let none = || Error::refused(format!("this project has no floating IP {floating_ip:?}"));
    let address = find(floating_ip, op).await?.ok_or_else(none)?;
    let fields = without_empty(json!({"port_id": port, "fixed_ip_address": fixed_ip}));
    Ok(OF.open(op.call(OF.update(address.id(), fields)).await?))
}

async fn clear(address: &Object, op: &Op<'_>) -> Result<()> {
    op.try_call(OF.update(address.id(), json!({"port_id": null}))).await.map(drop)
}

#[async_trait]
impl Managed for PortAssociation {
    const KIND: &'static str = "floating IP association";

    fn refine(plan: &mut Plan<Self>, _: &Self, _: &Context) {
        if plan.may_change(Self::PORT_ID) {
            reopen(plan, Self::FIXED_IP);
        }
    }

    async fn make(&mut self, op: &Op<'_>) -> Result<()> {
        let fixed_ip = self.fixed_ip.clone().unwrap_or_default();
        let address = point(&self.floating_ip, &self.port_id, &fixed_ip.0, op).await?;
        self.set_id(address.id());
        self.fixed_ip = Wire::from_json(&address["fixed_ip_address"]);
        Ok(())
    }

    async fn refresh(&mut self, op: &Op<'_>) -> Result<bool> {
        let Some(address) = op.find(OF, self.id()).await? else { return Ok(false) };
        if self.floating_ip != address.id() {
            self.floating_ip = address.field("floating_ip_address");
        }
        self.port_id = address.field("port_id");
        self.fixed_ip = Wire::from_json(&address["fixed_ip_address"]);
        Ok(true)
    }

    async fn change(&mut self, _: &Self, op: &Op<'_>) -> Result<()> {
        self.make(op).await
    }

    /// It may have been pointed elsewhere since, by our own replacement for one.
    async fn remove(&self, op: &Op<'_>) -> Result<()> {
        match op.find(OF, self.id()).await? {
            Some(address) if address["port_id"] == self.port_id => clear(&address, op).await,
            _ => Ok(()),
        }
    }
}

impl ServerAssociation {
    /// The floating IP, if it still leads to our server.
    async fn address(&self, op: &Op<'_>) -> Result<Option<Object>> {
        let address = find(&self.floating_ip, op).await?;
        let Some(address) = address.filter(|it| it["port_id"].is_string()) else { return Ok(None) };
        let port = match address.child("port_details") {
            details if details.is_object() => details,
            _ => op.find(Collection::PORTS, address.text("port_id")).await?.unwrap_or_default(),
        };
        let is_same_address = ["", address.text("fixed_ip_address")].contains(&&*self.fixed_ip.0);
        Ok((port["device_id"] == self.instance_id && is_same_address).then_some(address))
    }

    async fn shown(&self, op: &Op<'_>) -> Result<Vec<String>> {
        let networks = op.get(Collection::SERVERS, &self.instance_id).await?.child("addresses");
        let names = networks.as_object().into_iter().flat_map(|networks| networks.keys());
        Ok(names.flat_map(|name| networks.each(name, "addr")).collect())
    }
}

#[async_trait]
impl Managed for ServerAssociation {
    const KIND: &'static str = "floating IP association";

    async fn make(&mut self, op: &Op<'_>) -> Result<()> {
        let listing = Collection::PORTS.all().filter("device_id", &self.instance_id);
        let mut ports = op.list(Collection::PORTS, listing).await?;
        ports.retain(|port| port["device_id"] == self.instance_id);
        ports.sort_by_cached_key(|port| port.field::<String>("created_at"));
        let fits =
            |it: &String| *it == self.fixed_ip.0 || self.fixed_ip.0.is_empty() && !it.contains(':');
        let target = ports.iter().find_map(|port| {
            Some((port.id(), port.each("fixed_ips", "ip_address").into_iter().find(fits)?))
        });
        let Some((port, fixed_ip)) = target else {
            let message =
                format!("server {} has no IPv4 address {}", self.instance_id, self.fixed_ip.0);
            return Err(Error::refused(message.trim_end()));
        };
        point(&self.floating_ip, port, &fixed_ip, op).await?;
        self.exists_as(
            &format!("{}/{}/{}", self.floating_ip, self.instance_id, self.fixed_ip.0),
            op,
        );

        let mut poll = op.poll(format!("Nova to list the floating IP {}", self.floating_ip));
        while self.wait_until_associated && !self.shown(op).await?.contains(&self.floating_ip) {
            poll.pause("the floating IP is not among the server's addresses").await?;
        }
        Ok(())
    }

    async fn refresh(&mut self, op: &Op<'_>) -> Result<bool> {
        Ok(self.address(op).await?.is_some())
    }

    async fn remove(&self, op: &Op<'_>) -> Result<()> {
        match self.address(op).await? {
            Some(address) => clear(&address, op).await,
            None => Ok(()),
        }
    }

    async fn adopt(&mut self, op: &Op<'_>) -> Result<bool> {
        let parts: Vec<String> = self.id().split('/').map(Into::into).collect();
        let [floating_ip, instance, fixed_ip] = &parts[..] else {
            return Err(Error::refused(
                "the import ID must have the form FLOATING_IP/INSTANCE_ID/FIXED_IP, where the \
                 last part may be empty",
            ));
        };
        (self.floating_ip, self.instance_id) = (floating_ip.clone(), instance.clone());
        self.fixed_ip = Address(fixed_ip.clone());
        self.refresh(op).await
    }
}
