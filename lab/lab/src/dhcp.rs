//! The leases of one subnet.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::ops::Range;

use ipnet::Ipv4Net;

const POOL: Range<u32> = 150..200;

pub(crate) struct Leases {
    subnet: Ipv4Net,
    macs: BTreeMap<Ipv4Addr, String>,
}

impl Leases {
    pub fn new(subnet: Ipv4Net) -> Self {
        Self { subnet, macs: BTreeMap::new() }
    }

    /// A card gets the address that it had. One that is not in use goes to another card only once
    /// the pool has no fresh one.
    pub fn offer(&mut self, mac: &str, is_in_use: impl Fn(Ipv4Addr) -> bool) -> Option<Ipv4Addr> {
        let first = self.subnet.network().to_bits();
        let mut free =
            POOL.map(|host| Ipv4Addr::from_bits(first + host)).filter(|it| !is_in_use(*it));
        let own = free.clone().find(|it| self.macs.get(it).is_some_and(|holder| holder == mac));
        let fresh = free.clone().find(|it| !self.macs.contains_key(it));
        let address = own.or(fresh).or(free.next())?;
        self.macs.retain(|_, holder| holder != mac);
        self.macs.insert(address, mac.into());
        Some(address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_stays_with_its_mac_until_the_pool_runs_out() {
        let mut leases = Leases::new("127.77.0.0/24".parse().unwrap());
        let mut offer = |mac, used: Range<u8>| {
            leases.offer(mac, |it| used.contains(&it.octets()[3])).map(|it| it.octets()[3])
        };
        assert_eq!(offer("a", 150..151), Some(151));
        assert_eq!(offer("b", 150..151), Some(152));
        assert_eq!(offer("a", 0..0), Some(151));
        assert_eq!(offer("c", 150..199), Some(199));
        assert_eq!(offer("d", 150..199), Some(199));
        assert_eq!(offer("e", 150..200), None);
    }
}
