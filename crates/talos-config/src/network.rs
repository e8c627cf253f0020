//! Addresses, names and URLs as a config spells them.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::{ConfigError, Result, document::Document, value::Value};

/// The static addresses of the machine's links.
pub(crate) fn node_addresses(documents: &[Document]) -> Vec<(String, IpAddr)> {
    let mut found = Vec::new();
    let main = documents.iter().find(|it| it.id.is_main()).map_or(&Value::Null, |it| &it.body);
    let documents = documents.iter().map(|document| (document.id.label(), &document.body));
    for (path, link) in legacy_links(main).into_iter().chain(documents) {
        for (index, item) in link.key("addresses").items().iter().enumerate() {
            let ip = item.text().or(item.key("address").text()).and_then(address);
            found.extend(ip.map(|ip| (format!("{path}.addresses[{index}]"), ip)));
        }
    }
    found
}

/// The interfaces of the main document that Talos does not ignore, and their VLANs.
pub(crate) fn legacy_links(main: &Value) -> Vec<(String, &Value)> {
    let mut links = Vec::new();
    let interfaces = main.at("machine.network.interfaces").items().iter().enumerate();
    for (index, interface) in interfaces.filter(|(_, interface)| !interface.key("ignore").is_true())
    {
        let path = format!("machine.network.interfaces[{index}]");
        links.push((path.clone(), interface));
        let vlans = interface.key("vlans").items().iter().enumerate();
        links.extend(vlans.map(|(index, vlan)| (format!("{path}.vlans[{index}]"), vlan)));
    }
    links
}

/// An address with or without a prefix length.
pub(crate) fn address(text: &str) -> Option<IpAddr> {
    text.parse::<IpNet>().map(|net| net.addr()).ok().or_else(|| text.parse().ok())
}

/// Checks the URL of a Kubernetes API.
pub fn check_endpoint(text: &str) -> Result<()> {
    let is_whole = text.contains("://") && !text.contains(char::is_whitespace);
    match url::Url::parse(text) {
        Ok(url) if is_whole && url.scheme() == "https" && url.port() != Some(0) => Ok(()),
        _ => Err(ConfigError::new("expected an https URL, such as https://192.0.2.10:6443")),
    }
}

pub(crate) fn is_dns_name(text: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && !label.starts_with('-')
            && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_')
    };
    text.len() <= 253 && text.strip_suffix('.').unwrap_or(text).split('.').all(is_label)
}
