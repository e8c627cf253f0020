//! The addresses of a cluster and of its pools.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};
use slipway_cluster::AddressRanges;
use slipway_plugin::{Diagnostic, Model, Path, Result};
use url::Url;

#[derive(Model, Clone, Serialize, Deserialize)]
pub(crate) struct Network {
    /// The IPv4 addresses that Slipway may give to nodes, such as `"192.0.2.11-192.0.2.99"`.
    /// Separate several ranges with commas. Nothing else on the network may use them. Include at
    /// least one more address than there are nodes, so that a replacement can join before the old
    /// node is removed. A change replaces each VM whose address is no longer included.
    #[tf(check = are_addresses)]
    pub addresses: String,
    /// The address of the router, with the subnet's prefix length, such as `"192.0.2.1/24"`. A
    /// change replaces each VM.
    #[tf(check = is_gateway)]
    pub gateway: String,
    /// The virtual IP address of the Kubernetes API, which one control plane holds at a time. It
    /// must be in the subnet and outside `addresses`. Without it, you must set `endpoint`. Changing
    /// it makes the plan fail.
    #[tf(check = is_ipv4)]
    pub vip: Option<String>,
    /// The IP addresses of the nodes' DNS servers. Defaults to those of the VM's Proxmox host. A
    /// change replaces each VM on k3s, and updates each node's machine config on Talos.
    #[tf(check = are_ips)]
    pub dns_servers: Option<Vec<String>>,
}

#[derive(Model, Clone)]
pub(crate) struct PoolNetwork {
    /// The IPv4 addresses that Slipway may give to the pool's nodes, such as
    /// `"192.0.2.100-192.0.2.150"`. Defaults to the cluster's `network.addresses`. A change
    /// replaces each VM whose address is no longer included.
    #[tf(check = are_addresses)]
    pub addresses: Option<String>,
    /// The address of the router, with the subnet's prefix length, such as `"192.0.2.1/24"`.
    /// Defaults to the cluster's `network.gateway`. A change replaces each VM.
    #[tf(check = is_gateway)]
    pub gateway: Option<String>,
    /// Whether the pool's VMs get their addresses from a DHCP server. If `true`, leave out
    /// `addresses` and `gateway`. A change replaces each VM.
    #[tf(default = false)]
    pub dhcp: bool,
}

/// Static addresses, read and checked.
pub(crate) struct Subnet {
    pub addresses: AddressRanges,
    pub gateway: Ipv4Net,
}

fn are_addresses(text: String) -> Result<(), String> {
    text.parse::<AddressRanges>().map(drop)
}

fn gateway(text: &str) -> Result<Ipv4Net, String> {
    let gateway: Ipv4Net = text.trim().parse().map_err(|_| {
        format!(
            "{text:?} is not an IPv4 address with the length of its prefix, such as \
            \"192.0.2.1/24\"."
        )
    })?;
    match is_host_in(gateway, gateway.addr()) {
        true => Ok(gateway),
        false => Err(format!(
            "{text:?} names the subnet. Give the router's own address, such as \"192.0.2.1/24\"."
        )),
    }
}

fn is_gateway(text: String) -> Result<(), String> {
    gateway(&text).map(drop)
}

fn is_ipv4(text: String) -> Result<(), String> {
    let parsed = text.trim().parse::<Ipv4Addr>();
    parsed
        .map(drop)
        .map_err(|_| format!("{text:?} is not an IPv4 address, such as \"192.0.2.10\"."))
}

fn are_ips(texts: Vec<String>) -> Result<(), String> {
    let bad = texts.iter().find(|it| it.trim().parse::<IpAddr>().is_err());
    bad.map_or(Ok(()), |text| Err(format!("{text:?} is not an IP address.")))
}

fn is_host_in(subnet: Ipv4Net, address: Ipv4Addr) -> bool {
    subnet.contains(&address) && address != subnet.network() && address != subnet.broadcast()
}

fn invalid(argument: &str, detail: String) -> Diagnostic {
    Diagnostic::invalid(detail).at(Path::default().attribute("network").attribute(argument))
}

impl Network {
    pub fn vip(&self) -> Option<Ipv4Addr> {
        self.vip.as_ref()?.trim().parse().ok()
    }

    pub fn dns_servers(&self) -> Vec<IpAddr> {
        self.dns_servers.iter().flatten().filter_map(|it| it.trim().parse().ok()).collect()
    }

    /// That of the control plane, or of a pool. `None` for DHCP. `endpoint` is the cluster's URL.
    pub fn subnet(
        &self,
        own: Option<&PoolNetwork>,
        endpoint: Option<&str>,
    ) -> Result<Option<Subnet>> {
        let (addresses, router) =
            own.map(|it| (it.addresses.as_ref(), it.gateway.as_ref())).unwrap_or_default();
        if own.is_some_and(|it| it.dhcp) {
            return match addresses.or(router) {
                None => Ok(None),
                Some(_) => {
                    Err(invalid("dhcp", "With DHCP, leave out `addresses` and `gateway`.".into()))
                }
            };
        }
        let addresses: AddressRanges = addresses
            .unwrap_or(&self.addresses)
            .parse()
            .map_err(|why| invalid("addresses", why))?;
        let gateway =
            gateway(router.unwrap_or(&self.gateway)).map_err(|why| invalid("gateway", why))?;
        let subnet = gateway.trunc();
        if let Some(stray) = addresses.iter().find(|it| !is_host_in(subnet, *it)) {
            return Err(invalid(
                "addresses",
                format!("{stray} is not a host of the gateway's subnet, {subnet}."),
            ));
        }
        if let Some(vip) = self
            .vip()
            .filter(|it| own.is_none() && (!is_host_in(subnet, *it) || *it == gateway.addr()))
        {
            return Err(invalid(
                "vip",
                format!("{vip} must be a host of the subnet {subnet}, and not its gateway."),
            ));
        }
        let balancer = endpoint.and_then(|it| Url::parse(it).ok()?.host_str()?.parse().ok());
        for (what, address) in [
            ("gateway", Some(gateway.addr())),
            ("cluster's `vip`", self.vip()),
            ("cluster's `endpoint`", balancer),
        ] {
            if let Some(address) = address.filter(|it| addresses.contains(*it)) {
                let detail = format!(
                    "{address} is the {what}, so no machine may take it. Remove it from \
                     `addresses`."
                );
                return Err(invalid("addresses", detail));
            }
        }
        Ok(Some(Subnet { addresses, gateway }))
    }
}
