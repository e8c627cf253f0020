//! What can be known of a node's change before it is made. Pure.

use std::collections::BTreeSet;

use slipway_membership::NodeChange;

use super::{K3sNodeSpec, PriorNode};
use crate::{K3sConfig, K3sDatastore, K3sRole, K3sVersion};

/// k3s 1.34 brings etcd 3.6, which needs the etcd of this release or a later one before it.
const READY_FOR_ETCD_3_6: &str = "v1.33.7+k3s3";

/// Why a node does not suit its cluster.
pub enum NodeMismatch {
    Config(String),
    /// A server's address is not among the cluster's.
    Unlisted,
}

/// What an update does to k3s.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Disruption {
    Upgrade(K3sVersion),
    Restart,
    /// Drift is repaired, which may take a restart.
    Repair,
}

impl K3sNodeSpec {
    pub fn check(&self) -> Result<(), NodeMismatch> {
        self.setup().check().map_err(|error| NodeMismatch::Config(error.to_string()))?;
        let is_listed = self.handle.cluster.servers.contains(self.address());
        match self.role.kind() {
            K3sRole::Server if !is_listed => Err(NodeMismatch::Unlisted),
            _ => Ok(()),
        }
    }

    /// The keys of its `config`, and of its cluster's, that differ from those of `before`. Their
    /// values may be secret.
    pub fn changed_keys(&self, before: &Self) -> BTreeSet<String> {
        let mut keys = changed_keys(&before.config, &self.config);
        if self.role.kind() == K3sRole::Server {
            keys.extend(changed_keys(&before.handle.cluster.config, &self.handle.cluster.config));
        }
        keys
    }

    /// A warning, if k3s advises another release between the two.
    pub fn upgrade_advice(&self, from: K3sVersion, to: K3sVersion) -> Option<String> {
        let has_etcd = self.role.kind() == K3sRole::Server
            && self.handle.cluster.datastore == K3sDatastore::Etcd;
        let ready: K3sVersion = READY_FOR_ETCD_3_6.parse().expect("it is a version");
        (has_etcd && from < ready && to.kubernetes().minor > ready.kubernetes().minor).then(|| {
            format!(
                "This upgrade skips a recommended patch release: {to} includes etcd 3.6, and k3s \
                 advises running {ready} or a later 1.33 release first."
            )
        })
    }
}

fn changed_keys(old: &K3sConfig, new: &K3sConfig) -> BTreeSet<String> {
    let [old, new] = [old, new].map(|config| serde_json::json!(config));
    let keys = [&old, &new].into_iter().filter_map(|it| it.as_object()).flat_map(|it| it.keys());
    keys.filter(|key| old.get(key) != new.get(key)).cloned().collect()
}

impl PriorNode {
    /// `None` after an import.
    pub(super) fn change_to(&self, next: &K3sNodeSpec) -> Option<NodeChange> {
        Some(self.spec.as_ref()?.setup().change_to(&next.setup(), self.no_proxy()))
    }

    /// Whether k3s must restart, though no file of the host may have to change.
    pub(super) fn needs_restart_for(&self, next: &K3sNodeSpec) -> bool {
        let old = self.spec.as_ref().map(K3sNodeSpec::setup);
        old.is_some_and(|old| old.needs_restart_for(&next.setup(), self.no_proxy()))
    }

    fn no_proxy(&self) -> Option<&str> {
        self.facts.as_ref()?.no_proxy.as_deref()
    }

    /// Each of `next` and `version` is `None` while it is not known, and then counts as a change.
    pub fn disruption(
        &self,
        next: Option<&K3sNodeSpec>,
        version: Option<K3sVersion>,
    ) -> Option<Disruption> {
        let change = next.and_then(|next| self.change_to(next));
        let keeps_running = change.is_some_and(|change| change <= NodeChange::Live);
        match version {
            Some(new) if version != self.version => Some(Disruption::Upgrade(new)),
            _ if version != self.version || !keeps_running => Some(Disruption::Restart),
            _ if self.drift.is_empty() => None,
            _ => Some(Disruption::Repair),
        }
    }
}
