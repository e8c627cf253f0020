//! What a host says about itself. Pure.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::{Bundle, K3sCluster, K3sConfig, K3sDatastore, K3sRole, K3sVersion};

/// Every k3s renews, as it starts, a certificate that has less than 90 days left.
const RENEWAL_WINDOW: Duration = Duration::from_secs(89 * 24 * 3600);

/// The `key=value` lines that a script printed.
pub(crate) struct Probe(Vec<(String, String)>);

impl Probe {
    pub(crate) fn parse(output: &str) -> Self {
        let pairs = output.lines().filter_map(|line| line.split_once('='));
        Self(pairs.map(|(key, value)| (key.into(), value.into())).collect())
    }

    pub(crate) fn all<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(own, _)| own == key).map(|(_, value)| value.as_str())
    }

    pub(crate) fn text<'a>(&'a self, key: &'a str) -> &'a str {
        self.all(key).next().unwrap_or_default()
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        !self.text(key).is_empty()
    }

    fn files<'a>(&'a self, key: &'a str) -> impl Iterator<Item = String> {
        let bytes = self.all(key).filter_map(|base64| BASE64_STANDARD.decode(base64).ok());
        bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    pub(crate) fn file(&self, key: &str) -> Option<String> {
        self.files(key).next()
    }

    /// Whether a change was begun, and the node never seen healthy after it.
    pub fn is_unfinished(&self) -> bool {
        self.has("unfinished")
    }

    pub fn has_service(&self, role: K3sRole) -> bool {
        self.all("role").any(|own| own == role.to_string())
    }

    /// Whether it has been a node of any cluster.
    pub fn has_joined(&self) -> bool {
        self.has("certificate")
    }

    pub(crate) fn is_running(&self) -> bool {
        self.text("state") == "active"
    }

    pub(crate) fn listens_on(&self, port: u16) -> bool {
        self.all("listening").any(|own| u16::from_str_radix(own, 16) == Ok(port))
    }

    /// The version of the binary, which may not be the one that runs.
    pub fn version(&self) -> Option<K3sVersion> {
        self.text("version").parse().ok()
    }

    pub(crate) fn has_data(&self, kind: &str) -> bool {
        self.all("data").any(|own| own == kind)
    }

    /// Whether a server has been part of a cluster with this kind of datastore.
    pub(crate) fn holds_data(&self, datastore: &K3sDatastore) -> bool {
        match datastore {
            K3sDatastore::Etcd => self.has_data("etcd"),
            K3sDatastore::Sqlite => self.has_data("sqlite") || self.has_data("token"),
            K3sDatastore::External(_) => self.has_data("token"),
        }
    }

    /// Why this host must be left alone by a node of that role and cluster.
    pub fn why_foreign(&self, role: K3sRole, cluster: &K3sCluster) -> Option<String> {
        let other = if role == K3sRole::Server { K3sRole::Agent } else { K3sRole::Server };
        let ca = self.file("ca").and_then(|pem| pem.parse::<Bundle>().ok());
        let keeps = |kind| role == K3sRole::Server && self.has_data(kind);
        let kept = match (keeps("etcd"), keeps("sqlite"), &cluster.datastore) {
            (true, _, K3sDatastore::Etcd)
            | (false, true, K3sDatastore::Sqlite)
            | (false, false, _) => None,
            (true, ..) => Some(K3sDatastore::Etcd),
            (false, true, _) => Some(K3sDatastore::Sqlite),
        };
        if self.has_service(other) || (role == K3sRole::Agent && self.has("data")) {
            Some(format!(
                "it is a k3s {other}, and a host has one role. Check the address, or remove that \
                 node first"
            ))
        } else if ca.is_some_and(|ca| !ca.overlaps(&cluster.authorities.server())) {
            Some(
                "it has k3s installed with another cluster's CA. Check the address. To keep that \
                 cluster, import it. To reuse the host, uninstall k3s there, which deletes its \
                 data"
                    .into(),
            )
        } else {
            let (kept, wanted) = (kept?.describe(), cluster.datastore.describe());
            Some(format!(
                "it stores its data in {kept}, but the cluster is configured for {wanted}"
            ))
        }
    }

    /// When the first of the node's own certificates ends.
    pub fn certificates_expire(&self) -> Option<SystemTime> {
        let end = |pem: String| slipway_pki::certificate_validity(&pem).ok().map(|(_, end)| end);
        self.files("certificate").filter_map(end).min()
    }

    pub(crate) fn certificates_are_due(&self) -> bool {
        self.certificates_expire().is_some_and(|end| end < SystemTime::now() + RENEWAL_WINDOW)
    }

    /// What is amiss on the host, other than what its arguments can show.
    pub fn drift(&self) -> Vec<String> {
        let state = self.text("state");
        let expiry = self.certificates_expire().filter(|_| self.certificates_are_due());
        let expiry = expiry.map(humantime::format_rfc3339_seconds);
        let found = [
            (!self.is_running()).then(|| format!("the service is not running (it is {state})")),
            (!self.has("enabled")).then(|| "the service is not enabled at boot".into()),
            (!self.has("managed")).then(|| "its files were not written by this provider".into()),
            self.is_unfinished().then(|| "the last change was not finished".into()),
            self.has("restart_due").then(|| "k3s has not restarted for its new settings".into()),
            expiry.map(|end| format!("its certificates expire at {end}; a restart renews them")),
        ];
        let stale = self.all("restart").chain(self.all("live")).filter(|_| self.is_managed());
        let paths: BTreeSet<_> = self.all("edited").chain(stale).collect();
        let edited =
            paths.into_iter().map(|path| format!("{path} differs from what Slipway would write"));
        found.into_iter().flatten().chain(edited).collect()
    }

    pub fn registries(&self) -> Option<String> {
        self.file("registries")
    }

    /// config.yaml, with what the upstream installer put in the service's arguments and
    /// environment instead. `None` if it does not parse.
    pub fn config(&self) -> Option<K3sConfig> {
        Some(self.with_service_settings(self.main_config()?))
    }

    /// As `config`, with the drop-in files.
    pub fn whole_config(&self) -> K3sConfig {
        let mut config = K3sConfig::default();
        let drop_ins = self.files("drop_in").filter_map(|it| it.parse().ok());
        self.main_config().into_iter().chain(drop_ins).for_each(|it| config.extend(&it));
        self.with_service_settings(config)
    }

    /// The name and the settings of each that parses, in k3s's order.
    pub(crate) fn drop_ins(&self) -> impl Iterator<Item = (&str, K3sConfig)> {
        let files = self.all("drop_in_name").zip(self.files("drop_in"));
        files.filter_map(|(name, text)| Some((name, text.parse().ok()?)))
    }

    fn main_config(&self) -> Option<K3sConfig> {
        self.file("config").unwrap_or_default().parse().ok()
    }

    /// Files win over variables, and flags over both.
    fn with_service_settings(&self, mut config: K3sConfig) -> K3sConfig {
        for (name, value) in self.variables() {
            let key = match name.strip_prefix("K3S_") {
                Some("URL") => "server".into(),
                Some("KUBECONFIG_OUTPUT") => "write-kubeconfig".into(),
                Some("KUBECONFIG_MODE") => "write-kubeconfig-mode".into(),
                Some("KUBECONFIG_GROUP") => "write-kubeconfig-group".into(),
                Some(name) => name.to_lowercase().replace('_', "-"),
                None => continue,
            };
            if config.text(&key).is_none() {
                config.put(&key, json!(value));
            }
        }
        config.put_flags(self.arguments());
        config
    }

    pub fn node_name(&self) -> String {
        self.whole_config().text("node-name").unwrap_or(self.text("hostname").into()).to_lowercase()
    }

    /// Whether the files are this provider's. Otherwise `config` and `environment` hold all that
    /// the first change would replace.
    pub fn is_managed(&self) -> bool {
        self.has("managed")
    }

    /// The variables of a service that another installer made, but for k3s's own settings.
    pub fn environment(&self) -> BTreeMap<String, String> {
        self.variables().into_iter().filter(|(name, _)| !name.starts_with("K3S_")).collect()
    }

    fn variables(&self) -> Vec<(String, String)> {
        let words = shlex::split(&self.file("environment").unwrap_or_default()).unwrap_or_default();
        let pairs = words.iter().filter_map(|word| word.split_once('='));
        pairs.map(|(name, value)| (name.into(), value.into())).collect()
    }

    fn arguments(&self) -> Vec<String> {
        let unit = self.file("unit").unwrap_or_default().replace("\\\n", " ");
        let line = unit.lines().find_map(|line| {
            let openrc = line.strip_prefix("command_args=").map(|it| it.trim_matches('"'));
            line.strip_prefix("ExecStart=").or(openrc)
        });
        line.and_then(shlex::split).unwrap_or_default()
    }
}
