//! Limits on the arguments that several types have.

use std::collections::BTreeMap;

use secrecy::{ExposeSecret, SecretString};
use slipway_k3s::{ConfigScope, K3sConfig, Taint};
use slipway_plugin::{Context, Diagnostic, Model, Parsed, Path, Set};

pub type Texts = BTreeMap<String, String>;
type Verdict = Result<(), String>;

/// An HTTP proxy for downloading k3s and pulling images.
#[derive(Model, Clone)]
pub struct ProxyArgument {
    /// The URL of the proxy, such as `http://proxy.example:3128`. The scheme is `http`, `https` or
    /// `socks5`, and the URL may contain a password.
    #[tf(check = proxy_url)]
    url: SecretString,
    /// Hosts, domains and networks to reach without the proxy. List the nodes' network here. The
    /// servers and their /24 or /64 networks, the cluster's endpoint, pods and Services always
    /// bypass the proxy.
    #[tf(check = exceptions)]
    no_proxy: Option<Vec<String>>,
}

impl From<&ProxyArgument> for slipway_k3s::K3sProxy {
    fn from(proxy: &ProxyArgument) -> Self {
        let exceptions = proxy.no_proxy.clone().unwrap_or_default();
        Self { url: proxy.url.expose_secret().trim().into(), exceptions }
    }
}

fn proxy_url(url: SecretString) -> Verdict {
    let text = url.expose_secret().trim();
    let is_proxy = |url: url::Url| matches!(url.scheme(), "http" | "https" | "socks5");
    match url::Url::parse(text).is_ok_and(is_proxy) && !text.contains(char::is_control) {
        true => Ok(()),
        false => Err("Expected a URL like \"http://proxy.example:3128\".".into()),
    }
}

fn exceptions(hosts: Vec<String>) -> Verdict {
    match hosts.iter().find(|host| host.contains(|c: char| c.is_control() || c == ' ')) {
        Some(host) => Err(format!("{host:?} is not a host, a domain or a network.")),
        None => Ok(()),
    }
}

fn verdict<T>(outcome: slipway_api::Result<T>) -> Verdict {
    outcome.map(drop).map_err(|error| error.to_string())
}

pub fn node_name(name: String) -> Verdict {
    // It is also the value of the label kubernetes.io/hostname.
    match slipway_k3s::is_dns_name(&name) && name.len() <= 63 {
        true => Ok(()),
        false => Err(format!(
            "{name:?} cannot name a Node: use at most 63 lowercase letters, digits, hyphens and \
             dots."
        )),
    }
}

pub fn channel(name: String) -> Verdict {
    verdict(slipway_k3s::check_channel(&name))
}

pub fn registries(text: SecretString) -> Verdict {
    verdict(slipway_k3s::check_registries(text.expose_secret()))
}

pub fn manifests(manifests: Texts) -> Verdict {
    verdict(slipway_k3s::check_manifests(&manifests))
}

pub fn environment(variables: Texts) -> Verdict {
    verdict(slipway_k3s::check_environment(&variables))
}

pub fn labels(labels: Texts) -> Verdict {
    verdict(slipway_k3s::check_labels(&labels))
}

pub fn taints(Set(taints): Set<Parsed<Taint>>) -> Verdict {
    let mut pairs = taints
        .iter()
        .enumerate()
        .flat_map(|(index, later)| taints[..index].iter().map(move |earlier| (earlier, later)));
    match pairs.find(|(earlier, later)| earlier.same_slot(later)) {
        Some((one, other)) => Err(format!(
            "A Node cannot have both {one} and {other}, because they have the same key and \
             effect."
        )),
        None => Ok(()),
    }
}

pub fn datastore_endpoint(endpoint: SecretString) -> Verdict {
    verdict(slipway_k3s::check_endpoint(endpoint.expose_secret().trim()))
}

/// Reports each key of a `config` that is unknown, misplaced or ill-formed.
pub fn config(
    config: Option<Parsed<K3sConfig>>,
    extra_keys: Option<Option<Set<String>>>,
    scope: ConfigScope,
    cx: &Context,
) {
    let Some((config, extra_keys)) = config.zip(extra_keys) else { return };
    for problem in config.problems(scope, &extra_keys.unwrap_or_default().0) {
        let found = Diagnostic::error("Invalid k3s setting", format!("{problem}."));
        cx.report(found.at(Path::default().attribute("config")));
    }
}
