//! Addresses in the main document, where Talos keeps them as unchecked text.

use std::net::IpAddr;

use ipnet::IpNet;

use super::review::Review;
use crate::{
    config::Setting,
    network::{address, legacy_links},
    value::Value,
};

const IP: &str = "an IP address";
const SUBNET_FILTERS: [Setting; 3] = [
    Setting("machine.kubelet.nodeIP.validSubnets", "KubeNodeConfig", "nodeIP.validSubnets"),
    Setting("cluster.etcd.advertisedSubnets", "", ""),
    Setting("cluster.etcd.listenSubnets", "", ""),
];

pub(super) fn check(review: &mut Review<'_>) {
    let (config, main) = (review.config, review.config.main());
    for path in ["machine.network.nameservers", "machine.kubelet.clusterDNS"] {
        review.expect(path, main.at(path), IP, is_ip);
    }
    for setting in SUBNET_FILTERS {
        let (path, filters) = config.setting(setting);
        review.expect(&path, filters, "a subnet or an address, with an optional `!`", |filter| {
            address(filter.strip_prefix('!').unwrap_or(filter)).is_some()
        });
    }
    for (index, host) in main.at("machine.network.extraHostEntries").items().iter().enumerate() {
        review.expect(
            &format!("machine.network.extraHostEntries[{index}].ip"),
            host.key("ip"),
            IP,
            is_ip,
        );
    }
    for (index, interface) in main.at("machine.network.interfaces").items().iter().enumerate() {
        if !interface.key("ignore").is_true()
            && interface.key("interface").is_null() == interface.key("deviceSelector").is_null()
        {
            review.error(
                format!("machine.network.interfaces[{index}]"),
                "needs either `interface` or `deviceSelector`",
            );
        }
    }
    for (path, link) in legacy_links(main) {
        legacy_link(review, &path, link);
    }
}

fn legacy_link(review: &mut Review<'_>, path: &str, link: &Value) {
    for key in ["addresses", "cidr"] {
        let expected = "an address, such as 192.0.2.10/24";
        review.expect(&format!("{path}.{key}"), link.key(key), expected, |text| {
            address(text).is_some()
        });
    }
    if !link.key("vip").is_null() {
        if !review.is_control_plane {
            review.error(format!("{path}.vip"), "is allowed only on a control plane");
        } else if !link.at("vip.ip").text().is_some_and(is_ip) {
            review
                .error(format!("{path}.vip.ip"), format!("expected {IP}, without a prefix length"));
        }
    }
    for (index, route) in link.key("routes").items().iter().enumerate() {
        let at = |key: &str| format!("{path}.routes[{index}].{key}");
        review.expect(
            &at("network"),
            route.key("network"),
            "a subnet, such as 0.0.0.0/0",
            |text| text.parse::<IpNet>().is_ok(),
        );
        review.expect(&at("gateway"), route.key("gateway"), IP, is_ip);
        review.expect(&at("source"), route.key("source"), IP, is_ip);
    }
}

fn is_ip(text: &str) -> bool {
    text.split('%').next().is_some_and(|address| address.parse::<IpAddr>().is_ok())
}
