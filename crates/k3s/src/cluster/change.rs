//! What k3s cannot change in a cluster that runs, and what agents learn of a change. Pure.

use super::{K3sCluster, Networks};
use crate::K3sConfig;

const REBUILD: &str =
    "Take the edit back. To start again with an empty cluster, destroy this one first.";
const IMPORT_AGAIN: &str = "Then take k3s_cluster out of the state, and import it from a server.";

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

impl K3sCluster {
    pub fn obstacle_to(&self, next: &Self) -> Option<Obstacle> {
        let (from, to) = (self.datastore.describe(), next.datastore.describe());
        if from != to {
            let why = format!("Its objects are in {from}, and would not move to {to}.");
            return obstacle(ClusterPart::Datastore, why, REBUILD);
        }
        if !self.authorities.server().overlaps(&next.authorities.server()) {
            let why = "Its nodes do not trust the new server CA.";
            return obstacle(ClusterPart::Authorities, why, REBUILD);
        }
        let in_config = self.obstacle_in_config(next).filter(|_| !self.has_never_started());
        in_config.or_else(|| self.obstacle_in_tokens(next))
    }

    fn obstacle_in_config(&self, next: &Self) -> Option<Obstacle> {
        let differs =
            |key, usual| setting(&self.config, key, usual) != setting(&next.config, key, usual);
        if self.port() != next.port() {
            let why = "Its other nodes would look for a server on the old `https-listen-port`.";
            return obstacle(ClusterPart::Config, why, REBUILD);
        }
        // Pods, Services and their DNS records keep what they were given.
        let (old, new) = (Networks::of(&self.config), Networks::of(&next.config));
        let fixed = [
            ("cluster-cidr", old.pods != new.pods),
            ("service-cidr", old.services != new.services),
            ("cluster-dns", old.dns != new.dns),
            ("cluster-domain", differs("cluster-domain", "cluster.local")),
        ];
        if let Some((key, _)) = fixed.into_iter().find(|(_, has_changed)| *has_changed) {
            let why = format!("k3s cannot change `{key}` once a cluster runs.");
            return obstacle(ClusterPart::Config, why, REBUILD);
        }
        if differs("secrets-encryption", "false")
            || (self.config.is_on("secrets-encryption")
                && differs("secrets-encryption-provider", "aescbc"))
        {
            let why = "A restart does not change `secrets-encryption` or its provider safely: \
                       each server would make a key of its own, or lack the one that Secrets are \
                       stored with.";
            let way_out = format!(
                "Keep the setting, or follow the manual of `k3s secrets-encrypt` on the servers. \
                 {IMPORT_AGAIN}"
            );
            return obstacle(ClusterPart::Config, why, &way_out);
        }
        if differs("flannel-backend", "vxlan") {
            let why = "Nodes with different values of `flannel-backend` cannot reach each \
                       other's pods, and a restart leaves the old routes in place.";
            let way_out = format!(
                "Keep the setting, or change it on the servers by hand and reboot every node. \
                 {IMPORT_AGAIN}"
            );
            return obstacle(ClusterPart::Config, why, &way_out);
        }
        None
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
        let why = "k3s does not store a new token for agents in its datastore. Each server would \
                   run once, and then refuse to start because of its file cred/passwd.";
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

    /// Whether agents must restart to learn of `next`.
    pub(crate) fn differs_for_agents(&self, next: &Self) -> bool {
        let read = |config: &K3sConfig| {
            (
                READ_BY_AGENTS.map(|(key, usual)| setting(config, key, usual)),
                PASSED_TO_KUBELETS.map(|flag| config.arguments("kube-apiserver-arg", flag)),
            )
        };
        read(&self.config) != read(&next.config)
    }
}
