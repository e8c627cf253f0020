//! A machine's addresses and names.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde_json::Value;

use crate::Hardware;
use crate::config::Config;

/// The name by which the lab's nodes resolve an address when they forward a call: `n12.lab.test`.
pub fn host_name(address: Ipv4Addr) -> String {
    format!("n{}.lab.test", address.octets()[3])
}

/// The addresses that a config leaves a machine with in the lab. etcd advertises the first.
pub(crate) fn configured(hardware: &Hardware, config: &Config, lab: Ipv4Net) -> Vec<Ipv4Addr> {
    let interfaces = list(config.at("/machine/network/interfaces"));
    let linked = config.documents_of("LinkConfig").flat_map(|link| list(&link["addresses"]));
    let given = interfaces.iter().flat_map(|interface| list(&interface["addresses"]));
    let mut addresses: Vec<Ipv4Addr> = given
        .chain(linked.map(|entry| &entry["address"]))
        .filter_map(|address| address.as_str()?.split('/').next()?.parse().ok())
        .collect();

    let asks_for_dhcp = interfaces.iter().any(|interface| interface["dhcp"] == true)
        || config.documents_of("DHCPv4Config").next().is_some();
    if !hardware.leased || asks_for_dhcp || addresses.is_empty() {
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

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
