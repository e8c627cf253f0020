//! What k3s cannot change in a cluster that runs, and what agents learn of a change. Pure.

use super::{K3sCluster, Networks};
use crate::K3sConfig;

const REBUILD: &str = "Revert the change. To use the new value you need a new, empty cluster: \
                       destroy this one first, which deletes its Kubernetes objects.";
const THEN: &str = "Then plan this change again. The plan accepts it once every server runs with \
                    the new value and the cluster's endpoint is reachable.";

/// What an agent asks a server for once, as it starts, and the default of each.
const READ_BY_AGENTS: [(&str, &str); 10] = [
    ("disable-cloud-controller", "false"),
    ("disable-kube-proxy", "false"),
    ("disable-network-policy", "false"),
    ("egress-selector-mode", "agent"),
    ("embedded-registry", "false"),
    ("flannel-external-ip", "false"),
    ("flannel-ipv6-masq", "false"),
    ("service-node-port-range", "30000-32767"),
    ("supervisor-metrics", "false"),
    ("system-default-registry", ""),
];
/// The API server's flags that k3s gives to every kubelet too.
const PASSED_TO_KUBELETS: [&str; 2] = ["tls-min-version", "tls-cipher-suites"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClusterPart {
    Datastore,
    Config,
    AgentToken,
    Authorities,
}

/// Why the nodes of a cluster cannot take a change where they stand.
pub struct Obstacle {
    pub part: ClusterPart,
    pub why: String,
    pub way_out: String,
}

fn obstacle(part: ClusterPart, why: impl Into<String>, way_out: &str) -> Option<Obstacle> {
    Some(Obstacle { part, why: why.into(), way_out: way_out.into() })
}

fn setting(config: &K3sConfig, key: &str, usual: &str) -> String {
    config.text(key).unwrap_or(usual.into())
}

/// A key that differs, and that a cluster keeps for life.
pub(super) fn fixed_setting(
    old: &K3sConfig,
    new: &K3sConfig,
    has_networks: bool,
) -> Option<&'static str> {
    let differs = |key, usual| (key, setting(old, key, usual) != setting(new, key, usual));
    // Pods, Services and their DNS records keep what they were given.
    let (from, to) = (Networks::of(old), Networks::of(new));
    let keys = [
        differs("https-listen-port", "6443"),
        ("cluster-cidr", has_networks && from.pods != to.pods),
        ("service-cidr", has_networks && from.services != to.services),
        ("cluster-dns", has_networks && from.dns != to.dns),
        differs("cluster-domain", "cluster.local"),
    ];
    keys.into_iter().find_map(|(key, has_changed)| has_changed.then_some(key))
}

/// A key that differs, and that only a procedure by hand changes.
pub(super) fn manual_setting(old: &K3sConfig, new: &K3sConfig) -> Option<&'static str> {
    let differs =
        |key, usual| (setting(old, key, usual) != setting(new, key, usual)).then_some(key);
    let is_encrypted = old.is_on("secrets-encryption");
    if is_encrypted != new.is_on("secrets-encryption") {
        return Some("secrets-encryption");
    }
    let cipher = differs("secrets-encryption-provider", "aescbc").filter(|_| is_encrypted);
    cipher.or(differs("flannel-backend", "vxlan"))
}

/// Each setting that agents learn from a server, and its value.
pub(super) fn read_by_agents(config: &K3sConfig) -> Vec<(&'static str, String)> {
    let keys = READ_BY_AGENTS.map(|(key, usual)| (key, setting(config, key, usual)));
    let flags =
        PASSED_TO_KUBELETS.map(|it| (it, config.arguments("kube-apiserver-arg", it).join(" ")));
    keys.into_iter().chain(flags).collect()
}

impl K3sCluster {
    /// What no work by hand gets past. See also `manual_change_to`.
    pub fn obstacle_to(&self, next: &Self) -> Option<Obstacle> {
        let (from, to) = (self.datastore.describe(), next.datastore.describe());
        if from != to {
            let why = format!(
                "The datastore cannot change. The cluster's objects are in {from}, and would not \
                 move to {to}."
            );
            return obstacle(ClusterPart::Datastore, why, REBUILD);
        }
        if !self.authorities.server().overlaps(&next.authorities.server()) {
            let why = "The cluster's nodes do not trust the new server CA, because it shares no \
                       certificate with the current one.";
            return obstacle(ClusterPart::Authorities, why, REBUILD);
        }
        self.obstacle_in_config(&next.config).or_else(|| self.obstacle_in_tokens(next))
    }

    fn obstacle_in_config(&self, next: &K3sConfig) -> Option<Obstacle> {
        let why = match fixed_setting(&self.config, next, !self.has_never_started())? {
            key @ "https-listen-port" => {
                format!(
                    "`{key}` cannot change once a cluster runs, because the other nodes would \
                     still look for each server on the old port."
                )
            }
            key => format!("k3s cannot change `{key}` once a cluster runs."),
        };
        obstacle(ClusterPart::Config, why, REBUILD)
    }

    /// Why a restart cannot make a change that can be made by hand on every server.
    pub fn manual_change_to(&self, next: &Self) -> Option<Obstacle> {
        let (why, way) = match manual_setting(&self.config, &next.config)? {
            "flannel-backend" => (
                "Nodes with different values of `flannel-backend` cannot reach each other's pods, \
                 and a restart leaves the old routes in place.",
                "change it on the servers by hand and reboot every node",
            ),
            _ => (
                "`secrets-encryption` and `secrets-encryption-provider` cannot be changed safely \
                 by a restart: each server would generate its own key, or lack the key that \
                 existing Secrets are encrypted with.",
                "change it on the servers by hand, following k3s's documentation for `k3s \
                 secrets-encrypt`",
            ),
        };
        obstacle(ClusterPart::Config, why, &format!("Revert the change, or {way}. {THEN}"))
    }

    /// `k3s token rotate` changes the agents' token only while it is the servers'.
    fn obstacle_in_tokens(&self, next: &Self) -> Option<Obstacle> {
        let (stored, way_out) = match self.shares_token() {
            true => {
                (&next.server_password, "Leave `agent_token` out, or keep it equal to `token`.")
            }
            false => (&self.agent_password, "Leave `agent_token` out, or keep its value."),
        };
        if next.agent_password == *stored {
            return None;
        }
        let why = "The agent token cannot change, because k3s does not store a new one in its \
                   datastore. Each server would start once, and then fail to start because its \
                   file cred/passwd no longer matches the datastore.";
        obstacle(ClusterPart::AgentToken, why, way_out)
    }

    /// Whether agents join with the servers' token.
    pub fn shares_token(&self) -> bool {
        self.agent_password == self.server_password
    }

    /// A range that is left out takes the family of the first server's address.
    fn has_never_started(&self) -> bool {
        let are_given = ["cluster-cidr", "service-cidr"].map(|key| self.config.text(key).is_some());
        let has_ipv4 = self.servers.iter().any(|it| it.ip().is_some_and(|ip| ip.is_ipv4()));
        Networks::of(&self.config).families_differ() && (are_given == [true; 2] || has_ipv4)
    }

    /// Each setting that an agent learns from a server as it starts, and its value.
    pub fn read_by_agents(&self) -> Vec<(&'static str, String)> {
        read_by_agents(&self.config)
    }

    /// Whether agents must restart to learn of `next`.
    pub(crate) fn differs_for_agents(&self, next: &Self) -> bool {
        read_by_agents(&self.config) != read_by_agents(&next.config)
    }
}
