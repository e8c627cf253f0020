//! The `network` block.

use slipway_api::Result;
use slipway_openstack_server::lookup;
use slipway_openstack_server::server::{Server, ServerInterface, ServerPort, match_ports};
use slipway_plugin::Model;

use crate::fields::{filled, text};
use crate::operation::Op;

#[derive(Model, Clone, Default)]
pub(crate) struct Interface {
    /// The ID of the network to connect to. Defaults to the network that `name` or `port`
    /// identifies.
    #[tf(optional, computed, replace)]
    pub uuid: Option<String>,
    /// The name of the network to connect to. Defaults to the network that `uuid` or `port`
    /// identifies.
    #[tf(optional, computed, replace)]
    pub name: Option<String>,
    /// The ID of an existing port to use. Without it, Nova creates a port and deletes it with the
    /// server.
    #[tf(optional, computed, replace)]
    pub port: Option<String>,
    /// The NIC's IPv4 address. Without it, Neutron chooses the address.
    #[tf(optional, computed, replace)]
    fixed_ip_v4: Option<String>,
    /// The NIC's IPv6 address. Without it, Neutron chooses the address.
    #[tf(optional, computed, replace)]
    fixed_ip_v6: Option<String>,
    /// Whether `access_ip_v4` and `access_ip_v6` come from this NIC. A change affects only those
    /// two outputs.
    #[tf(default = false)]
    pub access_network: bool,
    /// The NIC's MAC address.
    #[tf(computed)]
    mac: Option<String>,
}

/// State may hold an IPv6 address in brackets, as the official provider did before 3.2.
fn unbracketed(address: &Option<String>) -> &str {
    text(address).trim_matches(['[', ']'])
}

impl Interface {
    /// Looks the network up if only its name is known.
    pub async fn resolve(&mut self, op: &Op<'_>) -> Result<()> {
        if self.port.is_none() && self.uuid.is_none() {
            self.uuid = Some(lookup::network_id(text(&self.name), op).await?);
        }
        Ok(())
    }

    pub fn spec(&self) -> ServerInterface {
        ServerInterface {
            port_id: filled(text(&self.port)),
            network_id: filled(text(&self.uuid)),
            ipv4: filled(unbracketed(&self.fixed_ip_v4)),
            ipv6: filled(unbracketed(&self.fixed_ip_v6)),
        }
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
                let found = addresses.iter().rfind(|it| it.contains(':') == is_v6);
                *field = Some(found.cloned().unwrap_or_default());
            }
        }
    }

    /// An interface that Nova no longer shows stays, since dropping it would replace the server.
    pub fn refresh(&mut self, server: &Server) {
        let shown = server.fixed_addresses(text(&self.mac)).map(|it| it.address.clone());
        let addresses: Vec<_> = shown.collect();
        if !addresses.is_empty() {
            self.take_addresses(&addresses);
        }
    }

    fn take(&mut self, port: ServerPort) {
        self.name.get_or_insert(port.network_name.unwrap_or_default());
        (self.uuid, self.port, self.mac) = (Some(port.network_id), Some(port.id), Some(port.mac));
        self.take_addresses(&port.addresses);
    }
}

/// Completes the interfaces from the server's ports. If there are none, each port gives one.
pub fn complete(interfaces: &mut Vec<Interface>, ports: Vec<ServerPort>) {
    if interfaces.is_empty() {
        interfaces.resize(ports.len(), Interface::default());
    }
    let wanted: Vec<_> = interfaces.iter().map(Interface::spec).collect();
    for (interface, port) in interfaces.iter_mut().zip(match_ports(&wanted, ports)) {
        if let Some(port) = port {
            interface.take(port);
        }
    }
}

/// Whether both list the same interfaces, in any order.
pub fn are_same(ours: &[Interface], theirs: &[Interface]) -> bool {
    let is_held =
        |it: &Interface| theirs.iter().any(|held| held.mac == it.mac && it.describes(held));
    ours.len() == theirs.len() && ours.iter().all(is_held)
}

/// The IPv4 and the IPv6 address to reach the server at, with a fallback for each.
pub fn access_addresses(
    interfaces: &[Interface],
    [v4, v6]: [&Option<String>; 2],
) -> [Option<String>; 2] {
    let preferred = || interfaces.iter().rev().filter(|it| it.access_network).chain(interfaces);
    let first = |field: fn(&Interface) -> &Option<String>, fallback| {
        let found = preferred().map(|it| text(field(it))).find(|it| !it.is_empty());
        Some(found.unwrap_or(text(fallback)).to_owned())
    };
    [first(|it| &it.fixed_ip_v4, v4), first(|it| &it.fixed_ip_v6, v6)]
}
