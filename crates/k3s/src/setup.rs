//! What a node should be, and the files that make it so. Pure.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde_json::json;
use slipway_api::{Error, Result};
use slipway_membership::NodeChange;
use slipway_ssh::quote;

use crate::cluster::AUTHORITIES;
use crate::files::{environment_file, manifest_file, plain};
use crate::proxy::{self, NO_PROXY};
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

    /// A script whose downloads go through the proxy.
    pub(crate) fn download_script(&self) -> Script {
        let is_proxy = |(name, _): &(String, String)| name.to_lowercase().ends_with("_proxy");
        self.variables().into_iter().filter(is_proxy).fold(
            self.script(),
            |script, (name, value)| {
                // curl takes http_proxy only in small letters.
                script.line(&format!("export {}={}", name.to_lowercase(), quote(&value)))
            },
        )
    }

    fn nodes(&self) -> Vec<&K3sAddress> {
        let cluster = &self.cluster;
        cluster.servers.iter().chain([&cluster.endpoint.host]).chain(&self.address).collect()
    }

    fn variables(&self) -> BTreeMap<String, String> {
        let of_proxy = self.proxy.iter().flat_map(|proxy| proxy.variables(&self.nodes()));
        of_proxy.chain(self.environment.clone()).collect()
    }

    fn service_variables(&self) -> BTreeMap<String, String> {
        let mut variables = self.variables();
        if let Some(list) = variables.get_mut(NO_PROXY).filter(|_| self.lists_nodes().is_some()) {
            list.extend(
                proxy::neighbourhoods(&self.cluster.servers).iter().map(|it| format!(",{it}")),
            );
        }
        variables
    }

    /// The proxy, unless `environment` has a `NO_PROXY` in place of the one that lists the nodes.
    fn lists_nodes(&self) -> Option<&K3sProxy> {
        self.proxy.as_ref().filter(|_| !self.environment.contains_key(NO_PROXY))
    }

    /// Refuses what each argument allows by itself, but not beside the others.
    pub fn check(&self) -> Result<()> {
        let conflict = self.config.conflict_with(&self.cluster.config);
        if let Some(key) = conflict.filter(|_| self.role == K3sRole::Server) {
            return Err(Error::invalid(format!(
                "`{key}` has another value in the `config` of k3s_cluster"
            )));
        }
        let config = self.whole_config();
        self.name.iter().try_for_each(|name| config.check_node_name(name))?;
        let own =
            Vec::from_iter(config.items("node-ip").iter().flat_map(|it| it.parse::<IpAddr>()));
        let lacks_family = |is_ipv4| !own.iter().any(|ip| ip.is_ipv4() == is_ipv4);
        let mut pods = Networks::of(&self.cluster.config).pods.into_iter();
        // A VPN brings its own addresses, and the default range follows the first server's.
        let is_decided = !own.is_empty()
            && !["vpn-auth", "vpn-auth-file"].iter().any(|key| config.is_on(key))
            && !self.cluster.config.items("cluster-cidr").is_empty();
        match pods.find(|range| is_decided && lacks_family(range.addr().is_ipv4())) {
            Some(range) => Err(Error::invalid(format!(
                "`node-ip` needs an address in the IP family of {range}, which is in `cluster-cidr`"
            ))),
            None => Ok(()),
        }
    }

    /// What it takes for a node that is like this, and runs with that `NO_PROXY` if it is known,
    /// to become like `next`.
    pub(crate) fn change_to(&self, next: &Self, no_proxy: Option<&str>) -> NodeChange {
        let read_at_start = |it: &Self| {
            let mut variables = it.variables();
            variables.retain(|name, _| name != NO_PROXY || it.lists_nodes().is_none());
            (it.settings_files(), variables)
        };
        if read_at_start(self) != read_at_start(next) || self.needs_restart_for(next, no_proxy) {
            NodeChange::Restart { drain: false }
        } else if self.extras != next.extras || self.cluster.endpoint != next.cluster.endpoint {
            NodeChange::Live
        } else {
            NodeChange::None
        }
    }

    /// Whether `next` needs a restart that a comparison of the host's files would not show.
    pub(crate) fn needs_restart_for(&self, next: &Self, no_proxy: Option<&str>) -> bool {
        if self.role == K3sRole::Agent && self.cluster.differs_for_agents(&next.cluster) {
            return true;
        }
        let Some(proxy) = next.lists_nodes() else { return false };
        let rendered = self.service_variables().remove(NO_PROXY).unwrap_or_default();
        let is_direct = |node: &K3sAddress| {
            self.nodes().contains(&node) || proxy::exempts(no_proxy.unwrap_or(&rendered), node)
        };
        self.lists_nodes().map(K3sProxy::exempted) != Some(proxy.exempted())
            || !next.nodes().into_iter().all(is_direct)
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
