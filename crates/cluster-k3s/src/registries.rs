//! A pool's registries as k3s's registries.yaml.

use std::collections::BTreeMap;

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::json;
use slipway_cluster::Registry;
use slipway_k3s::write_yaml;

/// The name follows from the content, so a new CA changes registries.yaml, which restarts k3s.
pub fn authority_file(pem: &str) -> String {
    let name = hex::encode(&digest(&SHA256, pem.as_bytes()).as_ref()[..8]);
    format!("/etc/rancher/k3s/registry-cas/{name}.crt")
}

pub fn text(registries: &BTreeMap<String, Registry>) -> String {
    let mut file = json!({});
    for (host, Registry { mirrors, login, ca_certificate }) in registries {
        // An entry with no endpoint turns on the embedded mirror for that registry.
        if !mirrors.is_empty() || login.is_none() && ca_certificate.is_none() {
            file["mirrors"][host] = json!({ "endpoint": mirrors });
        }
        if let Some((username, password)) = login {
            file["configs"][host]["auth"] = json!({ "username": username, "password": password });
        }
        if let Some(pem) = ca_certificate {
            file["configs"][host]["tls"] = json!({ "ca_file": authority_file(pem) });
        }
    }
    write_yaml(&file)
}
