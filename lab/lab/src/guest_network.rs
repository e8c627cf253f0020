//! The addresses of the guests' cards, and the interfaces that their agents report.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Mutex;

use ipnet::{IpNet, Ipv4Net};

use crate::dhcp::Leases;
use crate::hosts::CardSettings;
use crate::proxmox::{GuestSpec, Interface};

const NO_MAC: &str = "00:00:00:00:00:00";

pub(crate) struct GuestNetwork {
    subnet: Ipv4Net,
    leases: Mutex<Leases>,
    /// For each VM, the addresses of each card.
    cards: Mutex<HashMap<u32, Vec<Vec<IpNet>>>>,
}

impl GuestNetwork {
    pub fn new(subnet: Ipv4Net) -> Self {
        Self { subnet, leases: Leases::new(subnet).into(), cards: Mutex::default() }
    }

    /// Gives the cards their addresses. Returns the first in the lab's subnet, and its card.
    pub fn connect(
        &self,
        vm: &GuestSpec,
        settings: impl Fn(usize, &str) -> CardSettings,
    ) -> Option<(usize, Ipv4Addr)> {
        let mut all = self.cards.lock().unwrap();
        all.insert(vm.vmid, Vec::new());
        for (index, nic) in vm.nics.iter().enumerate() {
            let CardSettings { mut addresses, uses_dhcp } = settings(index, &nic.mac);
            let is_in_use = |it| all.values().flatten().flatten().any(|used| used.addr() == it);
            let lease = uses_dhcp.then(|| self.leases.lock().unwrap().offer(&nic.mac, is_in_use));
            let length = self.subnet.prefix_len();
            addresses.extend(lease.flatten().map(|it| IpNet::new_assert(it.into(), length)));
            all.entry(vm.vmid).or_default().push(addresses);
        }
        let found = self.first_in_lab(&all[&vm.vmid]);
        if found.is_none() {
            let (id, subnet) = (vm.vmid, self.subnet);
            tracing::warn!("VM {id} runs nothing: no card has a lease or an address in {subnet}");
        }
        found
    }

    pub fn forget(&self, vmid: u32) {
        self.cards.lock().unwrap().remove(&vmid);
    }

    /// `live` are the IPv4 addresses that the guest has now, on the card that `connect` returned.
    pub fn interfaces(
        &self,
        vm: &GuestSpec,
        live: Vec<Ipv4Net>,
        name: impl Fn(usize) -> String,
    ) -> Vec<Interface> {
        let mut cards = self.cards.lock().unwrap().get(&vm.vmid).cloned().unwrap_or_default();
        if let Some((index, _)) = self.first_in_lab(&cards) {
            cards[index].retain(|address| address.addr().is_ipv6());
            cards[index].splice(..0, live.into_iter().map(IpNet::V4));
        }
        let mut interfaces = vm.interfaces();
        for (index, (interface, addresses)) in interfaces[1..].iter_mut().zip(cards).enumerate() {
            (interface.name, interface.addresses) = (name(index), addresses);
        }
        with_ipv6(interfaces)
    }

    fn first_in_lab(&self, cards: &[Vec<IpNet>]) -> Option<(usize, Ipv4Addr)> {
        cards.iter().enumerate().find_map(|(index, addresses)| {
            addresses.iter().find_map(|address| match address.addr() {
                IpAddr::V4(address) if self.subnet.contains(&address) => Some((index, address)),
                _ => None,
            })
        })
    }
}

/// Adds what Linux gives loopback and each card by itself.
pub(crate) fn with_ipv6(mut interfaces: Vec<Interface>) -> Vec<Interface> {
    for interface in &mut interfaces {
        interface.addresses.extend(match &*interface.name {
            "lo" => Some(IpNet::new_assert(Ipv6Addr::LOCALHOST.into(), 128)),
            _ => link_local(&interface.mac),
        });
    }
    interfaces
}

/// Talos builds these drivers into its kernel, so their devices come between loopback and the cards.
pub(crate) fn with_talos_devices(vmid: u32, mut interfaces: Vec<Interface>) -> Vec<Interface> {
    let [_, a, b, c] = vmid.to_be_bytes();
    let invented = |device: u8| format!("02:00:{device:02x}:{a:02x}:{b:02x}:{c:02x}");
    let with_macs = [("bond0", invented(1)), ("dummy0", invented(2))];
    let without = ["teql0", "tunl0", "sit0", "ip6tnl0"].map(|name| (name, NO_MAC.into()));
    let devices = with_macs.into_iter().chain(without);
    let down = |(name, mac): (&str, _)| Interface { name: name.into(), mac, addresses: Vec::new() };
    interfaces.splice(1..1, devices.map(down));
    interfaces
}

/// The modified EUI-64 of RFC 4291.
fn link_local(mac: &str) -> Option<IpNet> {
    let [_, _, a, b, c, d, e, f] =
        u64::from_str_radix(&mac.replace(':', ""), 16).ok()?.to_be_bytes();
    let identifier = u64::from_be_bytes([a ^ 2, b, c, 0xff, 0xfe, d, e, f]);
    Some(IpNet::new_assert(Ipv6Addr::from_bits(0xfe80 << 112 | u128::from(identifier)).into(), 64))
}
