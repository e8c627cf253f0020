//! `cluster.apiServer.extraArgs`. The real kube-apiserver judges every flag, but runs only with
//! those that are known not to make it listen, dial, read or write anywhere else.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::Node;
use crate::config::Config;
use crate::process;

/// These add to the lab's own values.
const LISTS: [&str; 3] = ["disable-admission-plugins", "enable-admission-plugins", "feature-gates"];
const SETTINGS: [&str; 13] = [
    "anonymous-auth",
    "api-audiences",
    "default-not-ready-toleration-seconds",
    "default-unreachable-toleration-seconds",
    "event-ttl",
    "goaway-chance",
    "max-mutating-requests-inflight",
    "max-requests-inflight",
    "min-request-timeout",
    "request-timeout",
    "runtime-config",
    "service-node-port-range",
    "tls-min-version",
];
const REFUSED_BY_TALOS: [&str; 16] = [
    "authorization-config",
    "client-ca-file",
    "encryption-provider-config",
    "etcd-cafile",
    "etcd-certfile",
    "etcd-keyfile",
    "etcd-servers",
    "kubelet-client-certificate",
    "kubelet-client-key",
    "proxy-client-cert-file",
    "proxy-client-key-file",
    "requestheader-client-ca-file",
    "service-account-key-file",
    "service-account-signing-key-file",
    "tls-cert-file",
    "tls-private-key-file",
];

/// What to put after the lab's own flags: a repeated flag adds to a list, and replaces the rest.
pub(super) async fn flags(
    node: &Node,
    config: &Config,
    program: &Path,
) -> Result<Vec<(&'static str, String)>> {
    let (mut passed, mut held_back) = (Vec::new(), Vec::new());
    for (name, given) in config.at("/cluster/apiServer/extraArgs").as_object().into_iter().flatten()
    {
        ensure!(!REFUSED_BY_TALOS.contains(&name.as_str()), "extra arg {name:?} is not allowed");
        let values = given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice);
        let values = values.iter().map(|value| match value {
            Value::String(text) => text.clone(),
            Value::Null => String::new(),
            other => other.to_string(),
        });
        if let Some(harmless) = LISTS.into_iter().chain(SETTINGS).find(|known| known == name) {
            passed.extend(values.map(|value| (harmless, value)));
        } else {
            node.note(format!("kube-apiserver: the lab checks --{name}, and runs without it"));
            held_back.extend(values.map(|value| format!("--{name}={value}")));
        }
    }
    if !held_back.is_empty() {
        // With this, it parses its flags and starts nothing.
        held_back.push("--help".into());
        process::run(program, &held_back).await?;
    }
    Ok(passed)
}
