//! The addresses of pods and Services.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::K3sConfig;

/// The place of the DNS server's address in the Services' range, unless it is given.
const DNS_INDEX: u32 = 10;

/// As k3s works them out on nodes that have IPv4.
#[derive(PartialEq, Eq)]
pub struct Networks {
    pub(crate) pods: Vec<IpNet>,
    pub(crate) services: Vec<IpNet>,
    pub(super) dns: Vec<IpAddr>,
}

impl Networks {
    pub fn of(config: &K3sConfig) -> Self {
        let ranges = |key, usual: &str| {
            let given = Some(config.items(key)).filter(|it| !it.is_empty());
            let texts = given.unwrap_or(vec![usual.into()]);
            Vec::from_iter(texts.iter().filter_map(|it| Some(it.parse::<IpNet>().ok()?.trunc())))
        };
        let services = ranges("service-cidr", "10.43.0.0/16");
        let mut dns = Vec::from_iter(config.items("cluster-dns").iter().flat_map(|it| it.parse()));
        if dns.is_empty() {
            dns.extend(services.iter().map(|range| match range.network() {
                IpAddr::V4(ip) => IpAddr::V4(ip.to_bits().saturating_add(DNS_INDEX).into()),
                IpAddr::V6(ip) => IpAddr::V6(ip.to_bits().saturating_add(DNS_INDEX.into()).into()),
            }));
        }
        Self { pods: ranges("cluster-cidr", "10.42.0.0/16"), services, dns }
    }

    pub(super) fn families_differ(&self) -> bool {
        families(&self.pods) != families(&self.services)
    }

    /// Why k3s would not start with these settings, or its pods would not work.
    pub fn problem(config: &K3sConfig) -> Option<String> {
        let networks = Self::of(config);
        let Self { pods, services, dns } = &networks;
        for (key, ranges) in [("cluster-cidr", pods), ("service-cidr", services)] {
            if !matches!(families(ranges)[..], [_] | [true, false] | [false, true]) {
                return Some(format!("`{key}` takes at most one network of each IP family"));
            }
        }
        let list = |ranges: &[IpNet]| Vec::from_iter(ranges.iter().map(IpNet::to_string)).join(",");
        let both =
            format!("`cluster-cidr` ({}) and `service-cidr` ({})", list(pods), list(services));
        if networks.families_differ() {
            return Some(format!("{both} must have the same IP families, in the same order"));
        }
        if pods.iter().zip(services).any(|(one, other)| one.contains(other) || other.contains(one))
        {
            return Some(format!("{both} overlap"));
        }
        // Only CoreDNS's Service needs the address. On IPv6 nodes the default range is another.
        let has_service = !config.items("disable").contains(&"coredns".into());
        let is_known = |ip: &&IpAddr| ip.is_ipv4() || !config.items("service-cidr").is_empty();
        let is_outside = |ip: &&IpAddr| !services.iter().any(|range| range.contains(*ip));
        let outside = dns.iter().filter(is_known).find(is_outside).filter(|_| has_service)?;
        Some(format!(
            "`cluster-dns` ({outside}) is outside `service-cidr` ({}). To use your own DNS \
             server, add coredns to `disable` in the same config",
            list(services)
        ))
    }
}

/// Whether each is IPv4.
fn families(ranges: &[IpNet]) -> Vec<bool> {
    ranges.iter().map(|range| range.addr().is_ipv4()).collect()
}
