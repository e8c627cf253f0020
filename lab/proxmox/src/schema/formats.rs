//! The named formats of the tables.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

use super::{Schema, family, parse_size, regex};

/// The server separates list items by commas, semicolons or white space.
pub(crate) fn split_list(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c == ';' || c.is_whitespace()).filter(|item| !item.is_empty())
}

/// The features that a `hotplug` value turns on.
pub(crate) fn hotplug_features(value: &str) -> Vec<&str> {
    match value {
        "0" => Vec::new(),
        "1" => vec!["network", "disk", "usb"],
        list => split_list(list).collect(),
    }
}

pub(super) fn check(schema: &Schema, format: &str, value: &str) -> Result<(), String> {
    if let Some(format) = format.strip_suffix("-list") {
        return split_list(value).try_for_each(|item| check(schema, format, item));
    }
    let is = |other| check(schema, other, value).is_ok();
    let unlike = |what| format!("value does not look like a valid {what}");
    let (valid, problem) = match format {
        "dns-name" => (value.split('.').all(is_label), unlike("DNS name")),
        "pve-node" => (is_label(value), unlike("node name")),
        "pve-vmid" => (regex!("^[1-9][0-9]{2,8}$").is_match(value), unlike("VM ID")),
        "ipv4" => (value.parse::<Ipv4Addr>().is_ok(), unlike("IPv4 address")),
        "ipv6" => (value.parse::<Ipv6Addr>().is_ok(), unlike("IPv6 address")),
        "CIDR" => (value.parse::<IpNet>().is_ok(), unlike("CIDR network")),
        "address" => (
            value.parse::<IpAddr>().is_ok() || is("dns-name"),
            format!("{}: {value}", unlike("address")),
        ),
        "pve-ipv4-config" => (
            matches!(value, "dhcp" | "manual")
                || value.parse::<Ipv4Net>().is_ok_and(|net| net.prefix_len() > 7),
            unlike("ipv4 network configuration"),
        ),
        "pve-ipv6-config" => (
            matches!(value, "auto" | "dhcp" | "manual")
                || value.parse::<Ipv6Net>().is_ok_and(|net| net.prefix_len() > 7),
            unlike("ipv6 network configuration"),
        ),
        "mac-addr" => (
            regex!("^[a-fA-F0-9][02468aceACE](:[a-fA-F0-9]{2}){5}$").is_match(value),
            unlike("unicast MAC address"),
        ),
        "pve-realm" => (regex!("^[A-Za-z][A-Za-z0-9._-]+$").is_match(value), unlike("realm")),
        "pve-ha-resource-or-vm-id" => {
            (regex!(r"^([a-z]+:\S+|[0-9]+)$").is_match(value), unlike("ha resource id"))
        }
        "pve-tag" => (
            regex!("^[a-zA-Z0-9_][a-zA-Z0-9_+.-]*$").is_match(value),
            "invalid characters in tag".into(),
        ),
        "urlencoded" => (
            regex!("^[-%a-zA-Z0-9_.!~*'()]*$").is_match(value),
            format!("invalid urlencoded string: {value}"),
        ),
        "pve-configid" => (
            regex!("^[a-zA-Z][a-zA-Z0-9_-]+$").is_match(value),
            format!("invalid configuration ID '{value}'"),
        ),
        "pve-bridge-id" => {
            (regex!("^[-_.a-zA-Z0-9]+$").is_match(value), format!("invalid bridge ID '{value}'"))
        }
        "pve-storage-id" => (
            regex!("^[a-zA-Z][a-zA-Z0-9_.-]*[a-zA-Z0-9]$").is_match(value),
            format!("storage ID '{value}' contains illegal characters"),
        ),
        "pve-poolid" => (
            regex!("^[A-Za-z0-9._-]+(/[A-Za-z0-9._-]+){0,2}$").is_match(value),
            format!("pool name '{value}' contains invalid characters"),
        ),
        "pve-volume-id" => (
            value.split_once(':').is_some_and(|(storage, name)| {
                !name.is_empty() && check(schema, "pve-storage-id", storage).is_ok()
            }),
            format!("unable to parse volume ID '{value}'"),
        ),
        "pve-volume-id-or-qm-path" if matches!(value, "none" | "cdrom") => return Ok(()),
        "pve-volume-id-or-qm-path" | "pve-volume-id-or-absolute-path" => {
            return if value.starts_with('/') {
                Ok(())
            } else {
                check(schema, "pve-volume-id", value)
            };
        }
        "storage-pair" if value == "1" => return Ok(()),
        "storage-pair" => {
            return value.splitn(2, ':').try_for_each(|id| check(schema, "pve-storage-id", id));
        }
        "disk-size" => (parse_size(value).is_some(), format!("{}: {value}", unlike("disk size"))),
        "pve-qm-bootdisk" | "pve-qm-bootdev" => (
            schema.is_config_key(value)
                && ["ide", "sata", "scsi", "virtio", "net", "usb", "hostpci"]
                    .contains(&family(value)),
            format!("invalid boot device '{value}'"),
        ),
        "pve-cpuset" => (
            regex!("^[0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*$").is_match(value),
            format!("invalid range: {value}"),
        ),
        "pve-startup-order" => (
            value.split(',').all(|part| regex!("^(order=|up=|down=)?[0-9]+$").is_match(part)),
            "unable to parse startup options".into(),
        ),
        "pve-hotplug-features" => {
            let known = ["network", "disk", "cpu", "memory", "usb", "cloudinit"];
            let unknown = hotplug_features(value).into_iter().find(|name| !known.contains(name));
            (unknown.is_none(), format!("invalid hotplug feature '{}'", unknown.unwrap_or("")))
        }
        "pve-storage-content" => (
            ["images", "rootdir", "vztmpl", "iso", "backup", "snippets", "import"].contains(&value),
            format!("invalid content type '{value}'"),
        ),
        "pve-task-status-type" => (
            ["ok", "error", "warning", "unknown"].contains(&value.to_lowercase().as_str()),
            format!("invalid status '{value}'"),
        ),
        "pve-priv" => (crate::access::is_privilege(value), format!("invalid privilege '{value}'")),
        _ => panic!("the tables name an unknown format, {format}"),
    };
    if valid { Ok(()) } else { Err(problem) }
}

fn is_label(text: &str) -> bool {
    regex!("^[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?$").is_match(text)
}
