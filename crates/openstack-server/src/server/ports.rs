//! A server's ports in Neutron.

use serde_json::json;
use slipway_api::Result;
use slipway_openstack::{Collection, Object};

use super::observed::Server;
use super::read::OF;
use super::spec::ServerInterface;
use crate::operation::Operation;

#[derive(Debug, Clone, PartialEq)]
pub struct ServerPort {
    pub id: String,
    pub network_id: String,
    /// None while Nova shows no address of the port.
    pub network_name: Option<String>,
    pub mac: String,
    pub addresses: Vec<String>,
}

/// The oldest first.
pub async fn ports(server: &Server, op: &Operation<'_>) -> Result<Vec<ServerPort>> {
    let of = Collection::PORTS;
    let mut ports = op.list(of, of.all().filter("device_id", &server.id)).await?;
    ports.retain(|port| port["device_id"] == server.id);
    // Within a network, Nova's order is the guest's.
    ports.sort_by_cached_key(|port| {
        let mac = port["mac_address"].as_str();
        let place = server.addresses.iter().position(|it| it.mac.as_deref() == mac);
        (port.field::<String>("created_at"), place)
    });
    let read = |port: &Object| {
        let mac = port.text("mac_address");
        ServerPort {
            id: port.field("id"),
            network_id: port.field("network_id"),
            network_name: server.fixed_addresses(mac).next().map(|it| it.network_name.clone()),
            mac: mac.to_owned(),
            addresses: port.each("fixed_ips", "ip_address"),
        }
    };
    Ok(ports.iter().map(read).collect())
}

/// The port that each interface has become. The most exact interfaces choose first.
pub fn match_ports(
    interfaces: &[ServerInterface],
    mut ports: Vec<ServerPort>,
) -> Vec<Option<ServerPort>> {
    let mut order: Vec<_> = interfaces.iter().enumerate().collect();
    order.sort_by_key(|(_, it)| (it.port_id.is_none(), it.ipv4.is_none() && it.ipv6.is_none()));
    let mut matched = vec![None; interfaces.len()];
    for (index, interface) in order {
        let fits = |port: &ServerPort| match &interface.port_id {
            Some(id) => *id == port.id,
            None => {
                interface.network_id.as_ref().is_none_or(|id| *id == port.network_id)
                    && interface
                        .ipv4
                        .iter()
                        .chain(&interface.ipv6)
                        .all(|it| port.addresses.contains(it))
            }
        };
        matched[index] = ports.iter().position(fits).map(|at| ports.remove(at));
    }
    matched
}

async fn is_attached(id: &str, port_id: &str, op: &Operation<'_>) -> Result<bool> {
    Ok(op.find(Collection::PORTS, port_id).await?.is_some_and(|it| it["device_id"] == id))
}

pub async fn attach_port(id: &str, port_id: &str, op: &Operation<'_>) -> Result<()> {
    let body = json!({"interfaceAttachment": {"port_id": port_id}});
    let request = OF.one(id).join("os-interface").post(body);
    op.act(request, || is_attached(id, port_id, op)).await.map(drop)
}

/// Nova deletes a port that it has made itself.
pub async fn detach_port(id: &str, port_id: &str, op: &Operation<'_>) -> Result<()> {
    op.release(OF.one(id).join("os-interface").join(port_id).delete()).await?;
    let mut poll = op.poll(format!("port {port_id} to be detached"));
    while is_attached(id, port_id, op).await? {
        poll.pause("the port is still attached").await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loose_interface_does_not_take_the_port_of_an_exact_one() {
        let port = |id: &str, address: &str| ServerPort {
            id: id.into(),
            network_id: "net".into(),
            network_name: None,
            mac: String::new(),
            addresses: vec![address.into()],
        };
        let loose = ServerInterface { network_id: Some("net".into()), ..Default::default() };
        let interfaces = [
            loose.clone(),
            ServerInterface { ipv4: Some("10.0.0.2".into()), ..loose.clone() },
            ServerInterface { port_id: Some("a".into()), ..Default::default() },
            loose,
        ];
        let [a, b, c] = [port("a", "10.0.0.1"), port("b", "10.0.0.2"), port("c", "10.0.0.3")];
        let matched = match_ports(&interfaces, vec![a.clone(), b.clone(), c.clone()]);
        assert_eq!(matched, [Some(c), Some(b), Some(a), None]);
    }
}
