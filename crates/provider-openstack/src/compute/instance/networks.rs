use serde_json::{Value as Json, json};
use slipway_api::Result;
use slipway_openstack::{Collection, Object};
use slipway_plugin::Model;

use crate::fields::{text, without_empty};
use crate::operation::Op;

const MAC: &str = "OS-EXT-IPS-MAC:mac_addr";

#[derive(Model, Clone, Default)]
pub struct Interface {
    /// The network's ID.
    #[tf(optional, computed, replace)]
    pub uuid: Option<String>,
    /// The network's name.
    #[tf(optional, computed, replace)]
    pub name: Option<String>,
    /// A port to use. Without it, Nova makes one and deletes it with the server.
    #[tf(optional, computed, replace)]
    pub port: Option<String>,
    /// The IPv4 address.
    #[tf(optional, computed, replace)]
    fixed_ip_v4: Option<String>,
    /// The IPv6 address. One that Nova chose is shown in brackets.
    #[tf(optional, computed, replace)]
    fixed_ip_v6: Option<String>,
    /// Whether `access_ip_v4` and `access_ip_v6` come from this interface.
    #[tf(default = false)]
    pub access_network: bool,
    /// The MAC address.
    #[tf(computed)]
    mac: Option<String>,
}

fn unbracketed(address: &Option<String>) -> &str {
    text(address).trim_matches(['[', ']'])
}

/// The network's name and the fixed addresses that Nova shows for a MAC address.
fn shown(server: &Object, mac: &str) -> Option<(String, Vec<String>)> {
    let networks = server.child("addresses");
    networks.as_object()?.keys().find_map(|name| {
        let mut entries = networks.children(name);
        entries.retain(|it| it[MAC] == mac && it["OS-EXT-IPS:type"] != "floating");
        (!entries.is_empty())
            .then(|| (name.clone(), entries.iter().map(|it| it.field("addr")).collect()))
    })
}

impl Interface {
    /// Looks the network up if only its name is known.
    pub async fn as_sent(&mut self, op: &Op<'_>) -> Result<Json> {
        if let Some(port) = &self.port {
            return Ok(json!({"port": port}));
        }
        if self.uuid.is_none() {
            let (of, name) = (Collection::NETWORKS, text(&self.name));
            self.uuid = Some(op.named(of, of.all().filter("name", name), name).await?.field("id"));
        }
        let address =
            if self.fixed_ip_v4.is_some() { &self.fixed_ip_v4 } else { &self.fixed_ip_v6 };
        Ok(without_empty(json!({"uuid": self.uuid, "fixed_ip": unbracketed(address)})))
    }

    /// Whether all that is written here is true of `actual`.
    pub fn describes(&self, actual: &Self) -> bool {
        let fields = |it: &Self| {
            [&it.uuid, &it.name, &it.port, &it.fixed_ip_v4, &it.fixed_ip_v6]
                .map(|it| unbracketed(it).to_owned())
        };
        fields(self)
            .iter()
            .zip(fields(actual))
            .all(|(ours, theirs)| ours.is_empty() || *ours == theirs)
    }

    fn take_addresses(&mut self, addresses: &[String]) {
        for (field, is_v6) in [(&mut self.fixed_ip_v4, false), (&mut self.fixed_ip_v6, true)] {
            if !addresses.iter().any(|it| it == unbracketed(field)) {
                let found = addresses.iter().find(|it| it.contains(':') == is_v6);
                *field = Some(
                    found
                        .map(|it| if is_v6 { format!("[{it}]") } else { it.clone() })
                        .unwrap_or_default(),
                );
            }
        }
    }

    /// An interface that Nova no longer shows stays, since dropping it would replace the server.
    pub fn refresh(&mut self, server: &Object) {
        if let Some((_, addresses)) = shown(server, text(&self.mac)) {
            self.take_addresses(&addresses);
        }
    }

    fn take(&mut self, port: &Object, server: &Object) {
        let mac = port.text("mac_address");
        self.name.get_or_insert_with(|| shown(server, mac).unwrap_or_default().0);
        (self.uuid, self.port) = (Some(port.field("network_id")), Some(port.field("id")));
        self.mac = Some(mac.to_owned());
        self.take_addresses(&port.each("fixed_ips", "ip_address"));
    }
}

/// Completes the interfaces from the server's ports. If there are none, each port gives one.
pub async fn complete(interfaces: &mut Vec<Interface>, server: &Object, op: &Op<'_>) -> Result<()> {
    let of = Collection::PORTS;
    let mut ports = op.list(of, of.all().filter("device_id", server.id())).await?;
    ports.retain(|port| port["device_id"] == server.id());
    // Within a network, Nova's order is the guest's.
    let addresses = server["addresses"].to_string();
    ports.sort_by_cached_key(|port| {
        (port.field::<String>("created_at"), addresses.find(port.text("mac_address")))
    });
    if interfaces.is_empty() {
        interfaces.resize(ports.len(), Interface::default());
    }
    let mut exact_first: Vec<_> = interfaces.iter_mut().collect();
    exact_first.sort_by_key(|it| {
        (it.port.is_none(), it.fixed_ip_v4.is_none() && it.fixed_ip_v6.is_none())
    });
    for interface in exact_first {
        let fits = |port: &Object| {
            let mut actual = interface.clone();
            actual.take(port, server);
            interface.describes(&actual) || port.id() == text(&interface.port)
        };
        let port = ports.iter().position(fits).map(|at| ports.remove(at));
        port.inspect(|port| interface.take(port, server));
    }
    Ok(())
}

/// The IPv4 and the IPv6 address to reach the server at.
pub fn access_addresses(interfaces: &[Interface], server: &Object) -> [Option<String>; 2] {
    let preferred = || interfaces.iter().rev().filter(|it| it.access_network).chain(interfaces);
    let first = |field: fn(&Interface) -> &Option<String>, fallback| {
        let found = preferred().map(|it| text(field(it))).find(|it| !it.is_empty());
        Some(found.unwrap_or(server.text(fallback)).to_owned())
    };
    [first(|it| &it.fixed_ip_v4, "accessIPv4"), first(|it| &it.fixed_ip_v6, "accessIPv6")]
}
