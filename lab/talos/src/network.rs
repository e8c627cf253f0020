//! A machine's addresses and names.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde_json::Value;

use crate::config::Config;
use crate::state::State;
use crate::{Hardware, Platform};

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

impl State {
    /// Where etcd and the API server listen.
    pub fn address(&self) -> Ipv4Addr {
        self.addresses.first().copied().unwrap_or(self.hardware.address)
    }

    /// Where a client outside the cluster reaches the machine.
    pub fn public_addresses(&self) -> Vec<Ipv4Addr> {
        self.hardware.floating.map_or_else(|| self.addresses.clone(), |floating| vec![floating])
    }

    /// Whether another node reaches this one there.
    pub fn is_at(&self, address: Ipv4Addr) -> bool {
        self.addresses.contains(&address) || self.hardware.floating == Some(address)
    }

    /// Only a cloud's metadata tells a machine of its floating address.
    pub fn external_address(&self) -> Option<Ipv4Addr> {
        self.hardware.floating.filter(|_| self.hardware.platform == Platform::OpenStack)
    }

    pub fn known_addresses(&self) -> Vec<Ipv4Addr> {
        self.addresses.iter().copied().chain(self.external_address()).collect()
    }

    /// The names that every server certificate of this machine carries.
    pub fn own_names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.known_addresses().iter().map(Ipv4Addr::to_string).collect();
        names.extend([self.hostname(), self.fqdn()]);
        names.dedup();
        names
    }
}
