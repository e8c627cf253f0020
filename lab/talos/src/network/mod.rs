//! A machine's addresses and names.

mod links;

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde_json::Value;

use crate::config::Config;
use crate::{Hardware, Node};
pub(crate) use links::Links;

/// The name by which the lab's nodes resolve an address when they forward a call: `n12.lab.test`.
pub fn host_name(address: Ipv4Addr) -> String {
    format!("n{}.lab.test", address.octets()[3])
}

impl Node {
    /// Its own addresses, and then the shared ones that it holds.
    pub fn addresses(&self) -> Vec<Ipv4Net> {
        let length = self.site.subnet.prefix_len();
        self.read(|state| {
            let own = state.addresses.iter().map(|address| Ipv4Net::new_assert(*address, length));
            own.chain(state.boot.shared_addresses.held.iter().copied().map(Ipv4Net::from)).collect()
        })
    }
}

/// The addresses that a config leaves a machine with in the lab. etcd advertises the first.
pub(crate) fn configured(hardware: &Hardware, config: &Config, lab: Ipv4Net) -> Vec<Ipv4Addr> {
    let links = Links { hardware, config };
    let kinds = ["LinkConfig", "BondConfig", "BridgeConfig", "VLANConfig"];
    let linked = kinds.into_iter().flat_map(|kind| links.documents(kind, "name"));
    let linked = linked.flat_map(|link| list(&link["addresses"])).map(|entry| &entry["address"]);
    let given = links.interfaces().flat_map(with_vlans).flat_map(|it| list(&it["addresses"]));
    let mut addresses: Vec<Ipv4Addr> = given.chain(linked).filter_map(address).collect();

    let asks_for_dhcp = links.interfaces().any(|interface| interface["dhcp"] == true)
        || links.documents("DHCPv4Config", "name").next().is_some();
    // Any entry for a card ends its default DHCP, and a document for any link ends that of all.
    let is_configured = links.interfaces().next().is_some()
        || kinds.into_iter().any(|kind| config.documents_of(kind).next().is_some());
    if !hardware.leased || asks_for_dhcp || !is_configured {
        addresses.push(hardware.address);
    }
    addresses.retain(|address| lab.contains(address));

    let advertised = list(config.at("/cluster/etcd/advertisedSubnets"));
    let is_advertised = |address: &Ipv4Addr| {
        let mut subnets = advertised.iter().filter_map(|it| it.as_str()?.parse::<Ipv4Net>().ok());
        subnets.any(|subnet| subnet.contains(address))
    };
    addresses.sort_by_key(|address| (!is_advertised(address), *address));
    addresses.dedup();
    addresses
}

/// The shared addresses that a config asks for, on links that exist.
pub(crate) fn vips(hardware: &Hardware, config: &Config) -> Vec<Ipv4Addr> {
    let links = Links { hardware, config };
    let of_interfaces = links.interfaces().flat_map(with_vlans).map(|it| &it["vip"]["ip"]);
    let of_documents = links.documents("Layer2VIPConfig", "link").map(|it| &it["name"]);
    of_interfaces.chain(of_documents).filter_map(address).collect()
}

fn with_vlans(interface: &Value) -> impl Iterator<Item = &Value> {
    [interface].into_iter().chain(list(&interface["vlans"]))
}

fn address(text: &Value) -> Option<Ipv4Addr> {
    text.as_str()?.split('/').next()?.parse().ok()
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Platform;

    #[test]
    fn a_vip_or_an_address_counts_only_on_a_link_that_exists() {
        let interface = |link: &str| {
            let entry = format!("{link}, vip: {{ip: 127.0.0.10}}, addresses: [127.0.0.3/24]");
            format!("machine: {{network: {{interfaces: [{{{entry}}}]}}}}")
        };
        let documents = |link: &str| {
            "kind: Layer2VIPConfig\nname: 127.0.0.10\nlink: bond0\n---\n\
             kind: BondConfig\nname: bond0\naddresses: [{address: 127.0.0.3/24}]\nlinks: [LINK]"
                .replace("LINK", link)
        };
        for (platform, text, exists) in [
            (Platform::NoCloud, interface("interface: eth0"), true),
            (Platform::NoCloud, interface("interface: eth1"), false),
            (Platform::NoCloud, interface("interface: eth0, ignore: true"), false),
            (Platform::Metal, interface("interface: eth0"), false),
            (Platform::Metal, interface("interface: ens18"), true),
            (Platform::Metal, interface("deviceSelector: {physical: true}"), true),
            (Platform::Metal, interface("deviceSelector: {hardwareAddr: 'bc:24:11:*'}"), true),
            (Platform::Metal, interface("deviceSelector: {hardwareAddr: 'BC:24:11:*'}"), false),
            (Platform::Metal, interface("deviceSelector: {driver: e1000}"), false),
            (Platform::NoCloud, interface("interface: br0, bridge: {interfaces: [eth0]}"), true),
            (Platform::NoCloud, documents("eth0"), true),
            (Platform::NoCloud, documents("bond0"), false),
        ] {
            let lease = Ipv4Addr::new(127, 0, 0, 2);
            let hardware = Hardware { platform, leased: true, ..Hardware::new(lease) };
            let config = Config::parse(&text).unwrap();
            assert_eq!(vips(&hardware, &config).len(), usize::from(exists), "{text}");
            let addresses = configured(&hardware, &config, "127.0.0.0/24".parse().unwrap());
            assert_eq!(addresses == [Ipv4Addr::new(127, 0, 0, 3)], exists, "{text}");
        }
    }

    #[test]
    fn an_entry_that_only_adds_a_vip_costs_a_card_its_lease() {
        let hardware = Hardware { leased: true, ..Hardware::new(Ipv4Addr::new(127, 0, 0, 2)) };
        let kept =
            ["interface: eth0", "interface: eth0, dhcp: true", "interface: eth1"].map(|link| {
                let entry = format!("{{{link}, vip: {{ip: 127.0.0.10}}}}");
                let config =
                    Config::parse(&format!("machine: {{network: {{interfaces: [{entry}]}}}}"));
                configured(&hardware, &config.unwrap(), "127.0.0.0/24".parse().unwrap()).len()
            });
        assert_eq!(kept, [0, 1, 1]);
    }
}
