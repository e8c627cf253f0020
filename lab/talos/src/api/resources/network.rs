//! A node's addresses.

use std::net::{Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use serde_json::json;

use crate::Node;
use crate::proto::node::NodeAddressSpec;
use crate::proto::resources::{AddressStatusSpec, NetIpPrefix};
use crate::resources::{Item, item};
use crate::state::State;

const PERMANENT: u32 = 0x80;

pub(super) fn address_statuses(node: &Node) -> Vec<Item> {
    let loopback =
        [net(Ipv4Addr::LOCALHOST, 8), IpNet::new_assert(Ipv6Addr::LOCALHOST.into(), 128)];
    let card = node.hardware().card_name(0);
    let links =
        [("lo", 1, loopback.into()), (&*card, 2, routed(node)), ("external", 0, external(node))];
    let addresses = links.into_iter().flat_map(|(link, index, addresses)| {
        addresses.into_iter().map(move |address| address_status(link, index, address))
    });
    addresses.collect()
}

fn address_status(link: &str, link_index: u32, address: IpNet) -> Item {
    let (family, family_name) = if address.addr().is_ipv4() { (2, "inet4") } else { (10, "inet6") };
    let (scope, scope_name) = if link == "lo" { (254, "host") } else { (0, "global") };
    let spec = AddressStatusSpec {
        address: Some(prefix(&address)),
        link_index,
        link_name: link.into(),
        family,
        scope,
        flags: PERMANENT,
    };
    let yaml = json!({
        "address": address.to_string(),
        "linkIndex": link_index,
        "linkName": link,
        "family": family_name,
        "scope": scope_name,
        "flags": "permanent",
        "priority": 0,
    });
    item(&format!("{link}/{address}"), &spec, yaml)
}

pub(super) fn node_addresses(node: &Node) -> Vec<Item> {
    let routed = routed(node);
    let mut current = [routed.clone(), external(node)].concat();
    current.sort();
    let default = routed.iter().find(|it| it.prefix_len() == node.site.subnet.prefix_len());
    let mut items = vec![node_address("default", default.copied().as_slice())];
    for (id, addresses) in [("accumulative", &current), ("current", &current), ("routed", &routed)]
    {
        items.push(node_address(id, addresses));
        // The filters come from the config's pod and service subnets.
        if node.config().is_complete() {
            items.push(node_address(&format!("{id}-no-k8s"), addresses));
            items.push(node_address(&format!("{id}-only-k8s"), &[]));
        }
    }
    items
}

fn node_address(id: &str, addresses: &[IpNet]) -> Item {
    let spec = NodeAddressSpec { addresses: addresses.iter().map(prefix).collect() };
    let listed: Vec<_> = addresses.iter().map(IpNet::to_string).collect();
    item(id, &spec, json!({"addresses": listed, "sortAlgorithm": "v1"}))
}

fn routed(node: &Node) -> Vec<IpNet> {
    let mut addresses: Vec<_> = node.addresses().into_iter().map(IpNet::V4).collect();
    addresses.sort();
    addresses
}

fn external(node: &Node) -> Vec<IpNet> {
    Vec::from_iter(node.read(State::external_address).map(|address| net(address, 32)))
}

fn net(address: Ipv4Addr, length: u8) -> IpNet {
    IpNet::new_assert(address.into(), length)
}

fn prefix(address: &IpNet) -> NetIpPrefix {
    let ip = match address {
        IpNet::V4(net) => net.addr().octets().into(),
        IpNet::V6(net) => net.addr().octets().into(),
    };
    NetIpPrefix { ip, prefix_length: address.prefix_len().into() }
}
