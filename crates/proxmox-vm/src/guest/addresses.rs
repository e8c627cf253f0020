use std::net::{IpAddr, Ipv4Addr};

use ipnet::{IpNet, Ipv4Net};
use slipway_proxmox::{Config, GuestInterface};

use crate::config::{NIC_SLOTS, slots};
use crate::model::AddressWait;

/// A VM's addresses: those in its config, and those that its agent reported.
pub(crate) struct Addresses<'a> {
    pub config: &'a Config,
    pub interfaces: Vec<GuestInterface>,
}

pub fn static_address(config: &Config, card: &str) -> Option<Ipv4Addr> {
    let address = config.property(&card.replace("net", "ipconfig"), "ip")?;
    address.parse::<Ipv4Net>().ok().map(|network| network.addr())
}

fn is_usable(address: &IpAddr) -> bool {
    !address.is_unspecified()
        && match address {
            IpAddr::V4(address) => !address.is_link_local(),
            IpAddr::V6(address) => !address.is_unicast_link_local(),
        }
}

impl Addresses<'_> {
    /// Each card's key and MAC.
    pub fn cards(&self) -> impl Iterator<Item = (String, String)> {
        slots(NIC_SLOTS).filter_map(|card| {
            Some((card.clone(), self.config.property(&card, "macaddr")?.to_uppercase()))
        })
    }

    /// Going by the MAC keeps out the interfaces that a CNI or a container runtime adds.
    fn of_card(&self, mac: &str) -> Vec<IpAddr> {
        let own = self
            .interfaces
            .iter()
            .filter(|interface| interface.hardware_address.eq_ignore_ascii_case(mac));
        own.flat_map(GuestInterface::addresses).filter(is_usable).collect()
    }

    /// Beside a static address: whether the cards that use DHCP are all still without a lease.
    pub fn awaits_lease(&self) -> bool {
        let given = |card: &str| self.config.property(&card.replace("net", "ipconfig"), "ip");
        let (leased, fixed): (Vec<_>, Vec<_>) = (self.cards())
            .filter_map(|(card, mac)| Some((given(&card)?, mac)))
            .partition(|(address, _)| address == "dhcp");
        let has_lease = |(_, mac): &(_, String)| self.of_card(mac).iter().any(IpAddr::is_ipv4);
        !fixed.is_empty() && !leased.is_empty() && !leased.iter().any(has_lease)
    }

    pub fn ipv4(&self) -> Option<IpAddr> {
        self.cards().find_map(|(card, mac)| {
            let reported = || self.of_card(&mac).into_iter().find(IpAddr::is_ipv4);
            static_address(self.config, &card).map(IpAddr::V4).or_else(reported)
        })
    }

    /// What an ordinary guest will report once cloud-init has run, so that nobody has to wait
    /// for the agent to learn a static address.
    pub fn expected(&self) -> Vec<GuestInterface> {
        let loopback = GuestInterface::new(
            "lo".into(),
            "00:00:00:00:00:00".into(),
            [Ipv4Addr::LOCALHOST.into()],
        );
        let cards = self.cards().map(|(card, mac)| {
            let given = self.config.properties(&card.replace("net", "ipconfig"));
            let addresses = ["ip", "ip6"].map(|family| given.get(family)?.parse::<IpNet>().ok());
            let addresses = addresses.into_iter().flatten().map(|network| network.addr());
            GuestInterface::new(card.replace("net", "eth"), mac, addresses)
        });
        [loopback].into_iter().chain(cards).collect()
    }

    pub fn satisfy(&self, wanted: &AddressWait) -> bool {
        let all: Vec<_> = self.cards().flat_map(|(_, mac)| self.of_card(&mac)).collect();
        let has = |family: fn(&IpAddr) -> bool| all.iter().any(family);
        !all.is_empty()
            && !self.awaits_lease()
            && (!wanted.ipv4 || has(IpAddr::is_ipv4))
            && (!wanted.ipv6 || has(IpAddr::is_ipv6))
    }
}
