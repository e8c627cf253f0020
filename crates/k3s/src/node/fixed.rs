//! What k3s cannot change on a node that has run. Pure.

use std::net::IpAddr;

use super::{K3sNodeSpec, PriorNode};
use crate::{K3sConfig, K3sDatastore, K3sRole, Setup};

/// A component's flags that say where its data is, or what the cluster has stored of it.
const FIXED_FLAGS: [(&str, &[&str]); 4] = [
    ("etcd-arg", &["data-dir", "wal-dir", "name", "initial-advertise-peer-urls"]),
    ("kube-apiserver-arg", &["etcd-prefix", "service-cluster-ip-range"]),
    ("kube-controller-manager-arg", &["cluster-cidr"]),
    ("kubelet-arg", &["root-dir"]),
];

impl PriorNode {
    /// Why the node cannot take the settings of `next` where it stands.
    pub fn obstacle_to(&self, next: &K3sNodeSpec) -> Option<String> {
        let (applied, wanted) = (self.spec.as_ref().map(K3sNodeSpec::setup), next.setup());
        let folder = match &self.facts {
            Some(facts) => facts.data_dir.clone()?,
            None => applied.as_ref().filter(|_| self.has_joined)?.data_dir(),
        };
        if folder != wanted.data_dir() {
            let wanted = wanted.data_dir();
            return Some(format!(
                "The node's data is in {folder}, and would be left behind if `data-dir` became \
                 {wanted}."
            ));
        }
        let found = applied.map_or_else(|| self.settings.config.clone(), |it| it.whole_config());
        // What a host's file has lost is still what its data was made with.
        let last = self.spec.as_ref().zip(self.applied_config.clone());
        let last = last.map_or(found.clone(), |(spec, config)| {
            Setup { config, ..spec.setup() }.whole_config()
        });
        let new = wanted.whole_config();
        let has_etcd =
            wanted.role == K3sRole::Server && wanted.cluster.datastore == K3sDatastore::Etcd;
        let has_address = found.is_on("node-ip") || found.is_on("flannel-iface");
        let moved = self.moves_member(if has_address { &found } else { &last }, &new);
        moved.filter(|_| has_etcd).or_else(|| self.changes_flag([&found, &last], &new))
    }

    /// Why a server cannot take the settings of the cluster of `next`.
    pub fn obstacle_in_cluster(&self, next: &K3sNodeSpec) -> Option<String> {
        self.facts.as_ref()?.shared.as_ref()?.obstacle_to(&next.handle.cluster)
    }

    /// An import does not show what the host's own drop-in files set.
    fn may_be_unseen(&self, is_unset: bool) -> bool {
        self.spec.is_none() && is_unset
    }

    /// k3s gives etcd the first `node-ip`, or else the address of `flannel-iface`.
    fn moves_member(&self, old: &K3sConfig, new: &K3sConfig) -> Option<String> {
        let ip = |config: &K3sConfig| config.items("node-ip").first()?.parse::<IpAddr>().ok();
        let source = |config: &K3sConfig| ip(config).ok_or(config.text("flannel-iface"));
        if source(old) == source(new) || self.may_be_unseen(source(old) == Err(None)) {
            return None;
        }
        let seen = self.facts.as_ref().and_then(|it| it.etcd_address.as_ref()?.parse().ok());
        let bound = seen.or(ip(old)).or_else(|| self.spec.as_ref()?.address().ip());
        let stays = match ip(new) {
            Some(ip) => bound.is_none_or(|bound| bound == ip),
            // It takes back an edit by hand, with which the server did not get ready.
            None => ip(old).is_some() && ip(old) != bound,
        };
        let bound = bound.map_or("its current address".into(), |it| it.to_string());
        (!stays).then(|| {
            format!(
                "An etcd member cannot change its address, which comes from `node-ip` or else \
                 `flannel-iface`. Put {bound} first in `node-ip`."
            )
        })
    }

    fn changes_flag(&self, old: [&K3sConfig; 2], new: &K3sConfig) -> Option<String> {
        let before = |key: &str, flag: &str| {
            old.iter()
                .map(|it| it.arguments(key, flag))
                .find(|it| !it.is_empty())
                .unwrap_or_default()
        };
        let mut flags =
            FIXED_FLAGS.iter().flat_map(|(key, all)| all.iter().map(move |it| (key, it)));
        let changed = flags.find(|(key, flag)| {
            let before = before(key, flag);
            before != new.arguments(key, flag) && !self.may_be_unseen(before.is_empty())
        });
        if let Some((key, flag)) = changed {
            return Some(format!("`{flag}` in `{key}` cannot change once a node has run."));
        }
        let (key, flag) = ("kube-apiserver-arg", "encryption-provider-config");
        (!before(key, flag).is_empty() && new.arguments(key, flag).is_empty()).then(|| {
            "Without `encryption-provider-config` in `kube-apiserver-arg`, the server could not \
             decrypt the existing Secrets."
                .into()
        })
    }
}
