//! The `extraArgs` of Kubernetes's programs. The real kube-apiserver judges every flag, but runs only
//! with those that are known not to make it listen, dial, read or write anywhere else.

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::Node;
use crate::static_pods::StaticPod;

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
const DENIED_TO_API_SERVER: [&str; 16] = [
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
const DENIED_TO_CONTROLLER_MANAGER: [&str; 6] = [
    "authentication-kubeconfig",
    "authorization-kubeconfig",
    "cluster-signing-cert-file",
    "cluster-signing-key-file",
    "root-ca-file",
    "service-account-private-key-file",
];
const DENIED_TO_SCHEDULER: [&str; 4] =
    ["authentication-kubeconfig", "authorization-kubeconfig", "config", "kubeconfig"];
pub(super) const DENIED_TO_KUBELET: [&str; 6] = [
    "bootstrap-kubeconfig",
    "cert-dir",
    "config",
    "container-runtime",
    "container-runtime-endpoint",
    "kubeconfig",
];

pub(crate) fn denied_to(pod: StaticPod) -> &'static [&'static str] {
    match pod {
        StaticPod::ApiServer => &DENIED_TO_API_SERVER,
        StaticPod::ControllerManager => &DENIED_TO_CONTROLLER_MANAGER,
        StaticPod::Scheduler => &DENIED_TO_SCHEDULER,
    }
}

/// Each as `--name=value`, unless Talos keeps one of the names to itself.
pub(crate) fn given(extra_args: &Value, denied: &[&str]) -> Result<Vec<String>> {
    let mut flags = Vec::new();
    for (name, given) in extra_args.as_object().into_iter().flatten() {
        ensure!(!denied.contains(&name.as_str()), "extra arg {name:?} is not allowed");
        let values = given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice);
        flags.extend(values.iter().map(|value| match value {
            Value::String(text) => format!("--{name}={text}"),
            Value::Null => format!("--{name}="),
            other => format!("--{name}={other}"),
        }));
    }
    Ok(flags)
}

/// The API server's flags that it runs with, and those that it only judges.
pub(crate) fn split(node: &Node, flags: &[String]) -> (Vec<(&'static str, String)>, Vec<String>) {
    let (mut passed, mut held_back) = (Vec::new(), Vec::new());
    for flag in flags {
        let (name, value) = flag["--".len()..].split_once('=').unwrap_or_default();
        if let Some(harmless) = LISTS.into_iter().chain(SETTINGS).find(|known| *known == name) {
            passed.push((harmless, value.to_owned()));
        } else {
            node.note(format!("kube-apiserver: the lab checks --{name}, and runs without it"));
            held_back.push(flag.clone());
        }
    }
    (passed, held_back)
}
