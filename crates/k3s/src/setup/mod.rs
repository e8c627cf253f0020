//! What a node should be, and the files that make it so. Pure.

mod change;
mod check;
mod environment;

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde_json::json;

use crate::cluster::AUTHORITIES;
use crate::files::{environment_file, manifest_file, plain};
use crate::script::Script;
use crate::{
    K3sAddress, K3sCluster, K3sConfig, K3sDatastore, K3sEndpoint, K3sProxy, K3sRole, Networks,
    Taint, datastore, marks,
};

const ETC: &str = "/etc/rancher/k3s";
/// k3s reads it only until the node has joined, so a change needs no restart.
pub(crate) const JOIN_FILE: &str = "/etc/rancher/k3s/config.yaml.d/51-slipway-join.yaml";

#[derive(Clone)]
pub struct Setup {
    pub cluster: K3sCluster,
    pub role: K3sRole,
    /// The host's name by default.
    pub name: Option<String>,
    /// Where others reach a server.
    pub address: Option<K3sAddress>,
    pub config: K3sConfig,
    pub registries: Option<String>,
    pub environment: BTreeMap<String, String>,
    pub proxy: Option<K3sProxy>,
    pub extras: Extras,
}

/// What is added to things that others also add to. To remove one, it must be known as ours.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Extras {
    pub manifests: BTreeMap<String, String>,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
}

#[derive(Clone)]
pub(crate) enum Entry {
    Bootstrap,
    Through(K3sEndpoint),
    /// It has joined, or finds the cluster without being told of a server.
    Usual,
}

impl Setup {
    pub fn data_dir(&self) -> String {
        let is_shared = self.role == K3sRole::Server && self.config.text("data-dir").is_none();
        if is_shared { self.cluster.config.data_dir() } else { self.config.data_dir() }
    }

    /// The node's own settings, and on a server those of its cluster.
    pub(crate) fn whole_config(&self) -> K3sConfig {
        let mut config = K3sConfig::default();
        config.extend(&self.config);
        if self.role == K3sRole::Server {
            config.extend(&self.cluster.config.appending());
        }
        config
    }

    /// Where a server answers its own host. Older releases listen at `bind-address` alone.
    pub(crate) fn local_url(&self) -> K3sEndpoint {
        let bound = self.whole_config().text("bind-address").and_then(|it| it.parse().ok());
        let bound = bound.filter(|it: &K3sAddress| !it.ip().is_some_and(|ip| ip.is_unspecified()));
        self.cluster.url_of(&bound.unwrap_or("127.0.0.1".parse().expect("it is an address")))
    }

    pub(crate) fn script(&self) -> Script {
        Script::new(self.role, &self.data_dir())
    }

    /// The files under `ETC`, and what each holds if it should exist.
    pub(crate) fn settings_files(&self) -> Vec<(&'static str, Option<String>)> {
        let (managed, datastore_files) = self.managed_config();
        let mut files = vec![
            ("config.yaml", Some(self.config.to_string())),
            ("config.yaml.d/50-slipway.yaml", Some(managed.to_string())),
            ("registries.yaml", self.registries.as_deref().map(plain)),
        ];
        files.extend(datastore_files);
        files
    }

    /// Adds the calls that bring every file but the join file up to date.
    pub(crate) fn put_files(&self, script: Script, before: &Extras) -> Script {
        let script = self.put_node_ip(self.put_settings(script, before));
        script.call("put_service", &[]).call("keep_host_keys", &[]).with_tools()
    }

    /// Left to itself, k3s takes the address of the default route, which others may not reach.
    fn put_node_ip(&self, script: Script) -> Script {
        let (Some(address), config) = (&self.address, self.whole_config()) else { return script };
        if config.is_on("node-ip") || config.is_on("flannel-iface") {
            return script.call("drop_node_ip", &[]);
        }
        let pods = Networks::of(&config).pods;
        let fits = |ip: &IpAddr| pods.iter().all(|range| range.addr().is_ipv4() == ip.is_ipv4());
        script.call("put_node_ip", &[address.ip().filter(fits).map_or("", |_| address.as_str())])
    }

    /// The same for the files that come from arguments, which no new release of Slipway changes.
    pub(crate) fn put_settings(&self, mut script: Script, before: &Extras) -> Script {
        for (name, content) in self.settings_files() {
            let path = format!("{ETC}/{name}");
            script = match content {
                Some(content) => script.call("put", &["restart", "600", &path, &content]),
                None => script.call("drop", &["restart", &path]),
            };
        }
        let path =
            |name: &String| format!("{}/server/manifests/{}", self.data_dir(), manifest_file(name));
        let kept: Vec<_> = self.extras.manifests.keys().map(path).collect();
        for gone in before.manifests.keys().map(path).filter(|it| !kept.contains(it)) {
            script = script.call("drop", &["live", &gone]);
        }
        for (name, text) in &self.extras.manifests {
            script = script.call("put", &["live", "600", &path(name), &plain(text)]);
        }
        let variables = environment_file(&self.service_variables());
        match self.lists_nodes() {
            Some(_) => script.call("put_proxy_environment", &[&variables]),
            None => script.call("put_environment", &[&variables]),
        }
    }

    /// The settings that come from the cluster, and the files that they name.
    fn managed_config(&self) -> (K3sConfig, Vec<(&'static str, Option<String>)>) {
        let (cluster, mut files) = (&self.cluster, Vec::new());
        let mut config = K3sConfig::default();
        config.put("node-name", json!(self.name));
        if self.role == K3sRole::Agent {
            config.put("server", json!(cluster.endpoint.to_string()));
            config.put("token", json!(cluster.agent_token()));
            return (config, files);
        }
        config.extend(&cluster.config);
        config.put("token", json!(cluster.server_token()));
        if !cluster.shares_token() {
            config.put("agent-token", json!(cluster.agent_password));
        }
        let own = self.address.iter().filter(|own| **own != cluster.endpoint.host);
        config.put("tls-san", json!(own.chain([&cluster.endpoint.host]).collect::<Vec<_>>()));
        if let K3sDatastore::External(external) = &cluster.datastore {
            config.put("datastore-endpoint", json!(external.endpoint));
            for (key, file, content) in [
                ("datastore-cafile", "datastore/ca.crt", &external.ca_certificate),
                ("datastore-certfile", "datastore/client.crt", &external.client_certificate),
                ("datastore-keyfile", "datastore/client.key", &external.client_key),
            ] {
                config.put(key, json!(content.as_ref().map(|_| format!("{ETC}/{file}"))));
                files.push((file, content.as_deref().map(slipway_pki::tidy)));
            }
        }
        (config.appending(), files)
    }

    pub(crate) fn join_config(&self, entry: &Entry) -> K3sConfig {
        let mut config = K3sConfig::default();
        let has_etcd = self.role == K3sRole::Server && self.cluster.datastore == K3sDatastore::Etcd;
        match entry {
            Entry::Bootstrap if has_etcd => config.put("cluster-init", json!(true)),
            Entry::Through(server) if has_etcd || self.role == K3sRole::Agent => {
                config.put("server", json!(server.to_string()));
            }
            // If it ever loses its data, it must look for the cluster and not bootstrap another.
            Entry::Usual if has_etcd => {
                config.put("server", json!(self.cluster.endpoint.to_string()))
            }
            _ => {}
        }
        let labels = self.extras.labels.iter().filter(|(key, _)| marks::kubelet_may_set(key));
        config.put("node-label", labels.map(|(key, value)| format!("{key}={value}")).collect());
        config.put("node-taint", self.extras.taints.iter().map(Taint::to_string).collect());
        config
    }

    pub(crate) fn put_entry(&self, mut script: Script, entry: &Entry) -> Script {
        // The others get the CAs from the cluster, which may have rotated them since.
        if let Entry::Bootstrap = entry {
            for (name, file) in AUTHORITIES {
                let Some(ca) = self.cluster.authorities.all().get(name) else { continue };
                let path = format!("{}/server/tls/{file}", self.data_dir());
                script = script.call("write", &["600", &format!("{path}.key"), &ca.key]);
                script = script.call("write", &["600", &format!("{path}.crt"), &ca.certificate]);
            }
        }
        script.call("write", &["600", JOIN_FILE, &self.join_config(entry).to_string()])
    }

    /// Takes this node's secrets out of a text from its host.
    pub(crate) fn redact(&self, text: &str) -> String {
        let cluster = &self.cluster;
        let mut secrets = vec![cluster.server_password.clone(), cluster.agent_password.clone()];
        if let K3sDatastore::External(external) = &cluster.datastore {
            secrets.extend(datastore::check_endpoint(&external.endpoint).unwrap_or_default());
        }
        secrets.extend(self.config.secrets().chain(cluster.config.secrets()));
        let urls = self.variables().into_values().filter_map(|it| url::Url::parse(&it).ok());
        secrets.extend(urls.filter_map(|url| url.password().map(String::from)));
        secrets.retain(|secret| !secret.is_empty());
        // A component quotes a value, k3s quotes its error, and the log quotes k3s's message.
        let quote = |it: &String| Some(it.replace('\\', r"\\").replace('"', "\\\""));
        let forms = |secret| std::iter::successors(Some(secret), quote).take(4);
        let mut secrets: Vec<_> = secrets.into_iter().flat_map(forms).collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "(hidden)"))
    }
}
