//! What imported nodes have in common, and what each has for itself.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::json;
use slipway_cluster::POOL_LABEL;
use slipway_k3s::{Bundle, FoundK3sNode, K3sConfig, Taint};

use crate::K3sSettings;
use crate::config::OF_ONE_MACHINE;

/// Its JSON is in users' state.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FoundNodes {
    pub nodes: BTreeMap<String, FoundK3sNode>,
    /// The names and addresses that the servers' certificates get by themselves.
    pub usual_names: BTreeSet<String>,
}

/// What every imported node has, and an argument can show.
pub struct Common {
    pub config: K3sConfig,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<String>,
}

/// What every imported node has, and may be secret. It holds until an argument says otherwise.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Inherited {
    pub config: K3sConfig,
    pub registries: Option<String>,
    pub environment: BTreeMap<String, String>,
}

impl FoundNodes {
    pub(crate) fn get(&self, name: &str) -> Option<&FoundK3sNode> {
        self.nodes.get(name)
    }

    /// The items of the first node that all others have too.
    fn shared<T: PartialEq, I: IntoIterator<Item = T>>(
        &self,
        items: impl Fn(&FoundK3sNode) -> I,
    ) -> Vec<T> {
        let mut lists = self.nodes.values().map(|it| Vec::from_iter(items(it)));
        let first = lists.next().unwrap_or_default();
        lists.fold(first, |shared, own| shared.into_iter().filter(|it| own.contains(it)).collect())
    }

    fn shared_config(&self) -> K3sConfig {
        let entries = self.shared(|node| {
            Vec::from_iter(node.config.keys().map(|key| (key.to_owned(), node.config.text(key))))
        });
        let is_shared = |key: &str| {
            let value =
                entries.iter().find(|(own, _)| own == key).and_then(|(_, it)| it.as_deref());
            match key {
                // A new machine's first card has this name.
                "flannel-iface" => value == Some("eth0"),
                "bind-address" | "apiserver-bind-address" => value == Some("0.0.0.0"),
                _ => value.is_some() && key != "tls-san" && !OF_ONE_MACHINE.contains(&key),
            }
        };
        let first = self.nodes.values().next();
        let mut config = first.map(|it| it.config.only(is_shared)).unwrap_or_default();
        // A client may use a name that only one of them has.
        let names = self.nodes.values().flat_map(|it| it.config.items("tls-san"));
        let names = BTreeSet::from_iter(names.filter(|it| !self.usual_names.contains(it)));
        config.put("tls-san", json!(names));
        config
    }

    pub fn common(&self) -> Common {
        let labels = self.shared(|it| it.labels.clone()).into_iter();
        Common {
            config: self.shared_config().only(|key| !K3sConfig::is_secret(key)),
            labels: labels.filter(|(key, _)| key != POOL_LABEL).collect(),
            taints: self.shared(|it| it.taints.clone()),
        }
    }

    pub fn inherited(&self) -> Inherited {
        Inherited {
            config: self.shared_config().only(K3sConfig::is_secret),
            registries: self.shared(|it| it.registries.clone()).pop(),
            environment: self.shared(|it| it.environment.clone()).into_iter().collect(),
        }
    }

    pub fn give_up_settings(&mut self) {
        for node in self.nodes.values_mut() {
            node.config = node.config.only(|key| !K3sConfig::is_secret(key));
            (node.registries, node.environment) = Default::default();
        }
    }

    /// What an imported node keeps for as long as it lives.
    pub(crate) fn own_config(&self, name: &str) -> K3sConfig {
        let Some(node) = self.get(name) else { return K3sConfig::default() };
        let shared = self.shared_config();
        node.config.only(|key| key != "tls-san" && shared.text(key).is_none())
    }
}

impl K3sSettings {
    /// Names each argument that is not as the imported nodes have it.
    pub fn departures(&self) -> Vec<String> {
        let (Common { config, labels, taints }, own) = (self.found.common(), self.own_config());
        let mut found = config;
        found.extend(&self.found.inherited().config.only(|key| own.text(key).is_some()));
        let mut usual_names = self.found.usual_names.clone();
        usual_names.insert(self.cluster.endpoint.host.to_string());
        let meaning = |config: &K3sConfig, key: &str| match BTreeSet::from_iter(config.items(key)) {
            items if key == "tls-san" => json!(&items - &usual_names),
            items if items.is_empty() => json!(config.text(key)),
            items => json!(items),
        };
        let keys = BTreeSet::from_iter(found.keys().chain(own.keys())).into_iter();
        let keys = keys.filter(|key| meaning(&found, key) != meaning(own, key));
        let mut departures = Vec::from_iter(keys.map(|key| format!("`{key}` in `k3s.config`")));
        let nodes = || self.found.nodes.values();
        let taints = BTreeSet::from_iter(taints.iter().filter_map(|it| it.parse::<Taint>().ok()));
        let version = nodes().map(|it| &it.version).find(|it| **it != self.version.to_string());
        departures
            .extend(version.map(|it| format!("`kubernetes_version`, which is {it} on the nodes")));
        let has_other = |own: &_| nodes().any(|it| it.environment != *own);
        let differences = [
            ("`labels`", labels != self.labels),
            ("`taints`", taints != self.taints.iter().cloned().collect()),
            ("`k3s.environment`", self.environment.as_ref().is_some_and(has_other)),
            ("`registries`", !self.registries.is_empty()),
            ("`manifests`", !self.manifests.is_empty()),
        ];
        departures.extend(differences.iter().filter(|(_, it)| *it).map(|(name, _)| (*name).into()));
        departures
    }

    /// An imported node that trusts another cluster's CA.
    pub fn stranger(&self) -> Option<&str> {
        let own = self.cluster.authorities.server();
        let is_member = |it: &FoundK3sNode| {
            it.ca_certificate.parse::<Bundle>().is_ok_and(|ca| ca.overlaps(&own))
        };
        self.found.nodes.iter().find(|(_, it)| !is_member(it)).map(|(name, _)| name.as_str())
    }

    /// Names what new machines get beside the arguments, and what they do not get.
    pub fn inheritance(&self) -> [Vec<String>; 2] {
        let Inherited { config, registries, environment } = &self.inherited;
        let kept = config.keys().chain(environment.keys().map(String::as_str));
        let kept = kept.chain(registries.as_ref().map(|_| "registries.yaml"));
        let mut lost = BTreeSet::new();
        for (name, node) in &self.found.nodes {
            let own = self.found.own_config(name);
            lost.extend(own.keys().filter(|it| *it != "node-ip").map(String::from));
            lost.extend(
                node.environment.keys().filter(|it| !environment.contains_key(*it)).cloned(),
            );
            lost.extend((node.registries != *registries).then(|| "registries.yaml".into()));
            let labels =
                node.labels.keys().filter(|it| *it != POOL_LABEL && !self.labels.contains_key(*it));
            lost.extend(labels.map(|it| format!("the label {it}")));
            let taints = node
                .taints
                .iter()
                .filter(|it| it.parse().is_ok_and(|it| !self.taints.contains(&it)));
            lost.extend(taints.map(|it| format!("the taint {it}")));
        }
        let files = "any other file or package on the imported VMs, such as the files in k3s's \
            manifests directory";
        [kept.map(String::from).collect(), lost.into_iter().chain([files.into()]).collect()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(configs: [&str; 2]) -> FoundNodes {
        let node = |(name, config): (&str, &str)| {
            let node = FoundK3sNode {
                version: "v1.34.3+k3s1".into(),
                config: config.parse().unwrap(),
                labels: [("tier", "old"), ("own", name)]
                    .map(|(key, it)| (key.into(), it.into()))
                    .into(),
                taints: Vec::new(),
                registries: Some(format!("mirrors: {{{name}: {{}}}}")),
                environment: [("HTTP_PROXY".into(), "http://proxy.test".into())].into(),
                ca_certificate: String::new(),
            };
            (name.to_owned(), node)
        };
        let nodes = ["a", "b"].into_iter().zip(configs).map(node).collect();
        FoundNodes { nodes, usual_names: ["a".into(), "b".into()].into() }
    }

    #[test]
    fn each_setting_is_shown_inherited_or_kept_by_its_node() {
        let both = "debug: true\netcd-s3-secret-key: s\nflannel-iface: ens18\n";
        let found = found([
            &format!("{both}node-ip: 192.0.2.11\ntls-san: [a, api.test]\nv: 2"),
            &format!("{both}node-ip: 192.0.2.12\ntls-san: [b]"),
        ]);
        let (common, inherited) = (found.common(), found.inherited());
        assert!(common.config.keys().eq(["debug", "tls-san"]));
        assert_eq!(common.config.items("tls-san"), ["api.test"]);
        assert!(common.labels.keys().eq(["tier"]));
        assert!(inherited.config.keys().eq(["etcd-s3-secret-key"]));
        assert!(inherited.environment.keys().eq(["HTTP_PROXY"]) && inherited.registries.is_none());
        assert!(found.own_config("a").keys().eq(["flannel-iface", "node-ip", "v"]));
        assert!(found.own_config("lab-cp-1").is_empty());
    }
}
