//! The HTTP proxy of a node, and what is reached without it. Pure.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;

use crate::K3sAddress;

pub(crate) const NO_PROXY: &str = "NO_PROXY";

#[derive(Clone)]
pub struct K3sProxy {
    pub url: String,
    pub exceptions: Vec<String>,
}

impl K3sProxy {
    /// k3s exempts pods and Services by itself, but not nodes.
    pub(crate) fn variables(&self, nodes: &[&K3sAddress]) -> BTreeMap<String, String> {
        let nodes = nodes.iter().map(|node| node.as_str());
        let direct = nodes.chain(["127.0.0.1", "localhost"]).chain(self.exempted());
        BTreeMap::from([
            ("HTTP_PROXY".into(), self.url.clone()),
            ("HTTPS_PROXY".into(), self.url.clone()),
            (NO_PROXY.into(), Vec::from_iter(BTreeSet::from_iter(direct)).join(",")),
        ])
    }

    pub(crate) fn exempted(&self) -> BTreeSet<&str> {
        self.exceptions.iter().map(String::as_str).collect()
    }
}

/// The networks in which further servers are likely to be, and can then join with no restart of
/// the other nodes.
pub(crate) fn neighbourhoods(servers: &[K3sAddress]) -> BTreeSet<IpNet> {
    let ips = servers.iter().filter_map(K3sAddress::ip);
    ips.map(|ip| IpNet::new_assert(ip, if ip.is_ipv4() { 24 } else { 64 }).trunc()).collect()
}

/// Whether Go, with this `NO_PROXY`, dials an address directly.
pub(crate) fn exempts(no_proxy: &str, address: &K3sAddress) -> bool {
    no_proxy.to_lowercase().split(',').map(str::trim).any(|entry| {
        let is_inside = match address.ip() {
            Some(ip) => entry.parse::<IpNet>().is_ok_and(|network| network.contains(&ip)),
            None => {
                let domain = entry.trim_start_matches('*').trim_start_matches('.');
                address.as_str().ends_with(&format!(".{domain}"))
            }
        };
        is_inside || entry == "*" || entry == address.as_str()
    })
}
