//! `--load-balancer`, which is given before the lab has chosen its subnet.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::str::FromStr;

use anyhow::{Context, Error, Result};
use slipway_lab_balancer::{KUBERNETES_PORT, LoadBalancer};

/// Written `ADDRESS[:PORT][=BACKEND,...]`, where an address may be only its last number.
#[derive(Clone, Debug)]
pub struct LoadBalancerOption {
    address: Address,
    port: u16,
    backends: Vec<Address>,
}

#[derive(Clone, Copy, Debug)]
enum Address {
    Host(u8),
    Whole(Ipv4Addr),
}

impl FromStr for LoadBalancerOption {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (frontend, backends) = split(text, '=');
        let (address, port) = split(frontend, ':');
        let port = port.map_or(Some(KUBERNETES_PORT), |it| it.parse().ok().filter(|it| *it != 0));
        let backends = backends.into_iter().flat_map(|list| list.split(','));
        Ok(Self {
            address: address.parse()?,
            port: port.context("expected a port from 1 to 65535 after the colon")?,
            backends: backends.map(str::parse).collect::<Result<_>>()?,
        })
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let host = text.parse().ok().filter(|host| (1..=254).contains(host)).map(Self::Host);
        host.or(text.parse().ok().map(Self::Whole)).with_context(|| {
            format!("{text:?} is neither a host number from 1 to 254 nor an IPv4 address")
        })
    }
}

impl LoadBalancerOption {
    pub(crate) fn resolve(&self, address_of: impl Fn(u8) -> Ipv4Addr) -> LoadBalancer {
        let resolve = |address: &Address| match *address {
            Address::Host(host) => address_of(host),
            Address::Whole(address) => address,
        };
        LoadBalancer {
            frontend: SocketAddrV4::new(resolve(&self.address), self.port),
            backends: self.backends.iter().map(resolve).collect(),
        }
    }
}

fn split(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator).map_or((text, None), |(head, tail)| (head, Some(tail)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn host_numbers_become_addresses_of_the_subnet() {
        let read = |text: &str| {
            let option = text.parse::<LoadBalancerOption>().ok()?;
            let balancer = option.resolve(|host| Ipv4Addr::new(127, 77, 3, host));
            Some(format!("{} {:?}", balancer.frontend, balancer.backends))
        };
        assert_eq!(read("10").unwrap(), "127.77.3.10:6443 []");
        let whole = read("127.77.0.9:443=11,127.77.0.12").unwrap();
        assert_eq!(whole, "127.77.0.9:443 [127.77.3.11, 127.77.0.12]");
        assert_eq!(["", "255", "10:", "10:0", "10=", "api"].map(read), [const { None }; 6]);
    }
}
