//! What is on the ISO, and its name. Pure.

use aws_lc_rs::digest::{SHA256, digest};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use slipway_proxmox::{Config, VolumeId};

use crate::config::{NIC_SLOTS, SEED_PREFIX, slots, split_list};
use crate::edit::SeedData;

pub(super) type Files = [(&'static str, String); 3];

fn short_hash(text: &str) -> String {
    hex::encode(&digest(&SHA256, text.as_bytes()).as_ref()[..8])
}

/// JSON is YAML too, and keeps the user's text from becoming structure.
pub(super) fn files(data: &SeedData, config: &Config) -> Files {
    let network = data.network_data.clone().unwrap_or_else(|| network_config(config).to_string());
    let host = config.get("name").unwrap_or("localhost");
    // A new instance ID makes cloud-init start over, which only a new name or network calls for.
    let identity = format!("{:?} {host} {network}", config.property("smbios1", "uuid"));
    let meta = json!({ "instance-id": short_hash(&identity), "local-hostname": host });
    [
        ("user-data", slipway_input::text(data.user_data.expose_secret()).to_owned()),
        ("meta-data", data.meta_data.clone().unwrap_or_else(|| meta.to_string())),
        ("network-config", network),
    ]
}

/// The name follows from the content.
pub(super) fn iso_id(id: u32, storage: &str, files: &Files, config: &Config) -> VolumeId {
    // The UUID in the hash keeps the name from giving a guessable secret away.
    let content = format!("{:?} {files:?}", config.property("smbios1", "uuid"));
    VolumeId {
        storage: storage.into(),
        name: format!("{SEED_PREFIX}{id}-{}.iso", short_hash(&content)),
    }
}

/// Version 1 of the format, as Proxmox writes it, which cloud-init and Talos both read.
fn network_config(config: &Config) -> Value {
    let mut entries = Vec::new();
    for (index, card) in slots(NIC_SLOTS).enumerate() {
        let Some(mac) = config.property(&card, "macaddr") else { continue };
        let wanted = config.properties(&format!("ipconfig{index}"));
        let subnet = |address, gateway, [fixed, leased]: [&str; 2]| {
            Some(match wanted.get(address)? {
                "dhcp" => json!({ "type": leased }),
                "auto" => json!({ "type": "ipv6_slaac" }),
                address => {
                    let network: ipnet::IpNet = address.parse().ok()?;
                    let mut subnet = match network {
                        ipnet::IpNet::V4(v4) => {
                            json!({ "address": v4.addr(), "netmask": v4.netmask() })
                        }
                        ipnet::IpNet::V6(_) => json!({ "address": address }),
                    };
                    subnet["type"] = fixed.into();
                    wanted
                        .get(gateway)
                        .into_iter()
                        .for_each(|gateway| subnet["gateway"] = gateway.into());
                    subnet
                }
            })
        };
        let mut subnets = Vec::from_iter(subnet("ip", "gw", ["static", "dhcp4"]));
        subnets.extend(subnet("ip6", "gw6", ["static6", "dhcp6"]));
        // Any network data switches off cloud-init's own fallback, which is DHCP on the first card.
        if entries.is_empty() && !config.keys().any(|key| key.starts_with("ipconfig")) {
            subnets.push(json!({ "type": "dhcp4" }));
        }
        let (name, mac) = (format!("eth{index}"), mac.to_lowercase());
        entries.push(
            json!({ "type": "physical", "name": name, "mac_address": mac, "subnets": subnets }),
        );
    }
    let list = |key| split_list(config.get(key).unwrap_or_default()).collect::<Vec<_>>();
    if config.has("nameserver") || config.has("searchdomain") {
        entries.push(json!({ "type": "nameserver", "address": list("nameserver"), "search": list("searchdomain") }));
    }
    json!({ "version": 1, "config": entries })
}
