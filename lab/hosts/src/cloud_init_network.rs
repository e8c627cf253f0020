//! What cloud-init's network data, of version 1 or 2, says of a card.

use std::net::Ipv4Addr;

use ipnet::{IpNet, Ipv4Net};
use serde_json::Value;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct CardSettings {
    pub addresses: Vec<IpNet>,
    pub uses_dhcp: bool,
}

/// An entry that names no MAC is taken for the card in its place.
pub(crate) fn card(text: &str, index: usize, mac: &str) -> Option<CardSettings> {
    let document: Value = serde_saphyr::from_str(text).unwrap_or_default();
    let network = document.get("network").unwrap_or(&document);
    let first = items(&network["config"]).filter(|device| device["type"] == "physical");
    let first = first.map(|device| (&device["mac_address"], of_version_1(device)));
    let second = network["ethernets"].as_object().into_iter().flat_map(|cards| cards.values());
    let second = second.map(|card| (&card["match"]["macaddress"], of_version_2(card)));
    first.chain(second).enumerate().find_map(|(place, (named, settings))| {
        named.as_str().map_or(place == index, |it| it.eq_ignore_ascii_case(mac)).then_some(settings)
    })
}

fn of_version_1(device: &Value) -> CardSettings {
    let address = |subnet: &Value| {
        let address = subnet["address"].as_str()?;
        let with_mask = || {
            let mask = subnet["netmask"].as_str().map_or(Ok(Ipv4Addr::BROADCAST), str::parse);
            Ipv4Net::with_netmask(address.parse().ok()?, mask.ok()?).ok()
        };
        address.parse().ok().or_else(|| with_mask().map(IpNet::V4))
    };
    let subnets = || items(&device["subnets"]);
    CardSettings {
        addresses: subnets().filter_map(address).collect(),
        uses_dhcp: subnets().any(|subnet| subnet["type"] == "dhcp" || subnet["type"] == "dhcp4"),
    }
}

fn of_version_2(card: &Value) -> CardSettings {
    CardSettings {
        addresses: items(&card["addresses"]).filter_map(|it| it.as_str()?.parse().ok()).collect(),
        uses_dhcp: card["dhcp4"] == true,
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_is_found_by_its_mac_or_its_place_in_both_versions() {
        let found = |text, index, mac| {
            card(text, index, mac).map(|it| format!("{:?} {}", it.addresses, it.uses_dhcp))
        };
        let first = "version: 1\nconfig:\n- type: nameserver\n  address: [10.0.0.9]\n\
                     - type: physical\n  mac_address: 'AA:00'\n  subnets:\n  - type: dhcp4\n  \
                     - {type: static, address: 10.0.0.1, netmask: 255.255.0.0}\n";
        assert_eq!(found(first, 1, "aa:00").unwrap(), "[10.0.0.1/16] true");
        assert_eq!(found(first, 0, "bb:00"), None);
        let second = "network:\r\n  ethernets:\r\n    a: {addresses: ['fd00::1/64', 10.0.0.2/24]}";
        assert_eq!(found(second, 0, "aa:00").unwrap(), "[fd00::1/64, 10.0.0.2/24] false");
        assert_eq!(found(second, 1, "aa:00"), None);
        assert_eq!(["", "{", "- a"].map(|text| found(text, 0, "")), [None, None, None]);
    }
}
