//! Which of a cluster's settings its servers run with, as their Nodes say.

use slipway_kubernetes::Kubernetes;
use slipway_wait::Deadline;

use super::K3sCluster;
use super::change::{manual_setting, read_by_agents};
use crate::{NodeObject, api};

impl K3sCluster {
    /// Whether the endpoint shows that a change by hand to these settings is complete.
    pub async fn is_changed_by_hand(&self, deadline: &Deadline) -> bool {
        let ask = async {
            let url = self.endpoint.to_string();
            let kubernetes =
                Kubernetes::new([(url.clone(), url.clone())], &api::credentials(self)?)?;
            kubernetes
                .api_server(&url)?
                .nodes_with_label("node-role.kubernetes.io/control-plane")
                .await
        };
        match deadline.race("the servers' Nodes", ask).await {
            Ok(Ok(nodes)) => self.is_run_by(&Vec::from_iter(nodes.into_iter().map(NodeObject))),
            _ => false,
        }
    }

    pub(crate) fn is_run_by(&self, servers: &[NodeObject]) -> bool {
        let has_settings = |node: &NodeObject| {
            node.config().is_some_and(|it| manual_setting(&it, &self.config).is_none())
        };
        let share_keys = !self.config.is_on("secrets-encryption")
            || servers.windows(2).all(|it| it[0].encryption_hash() == it[1].encryption_hash());
        servers.len() >= self.servers.len().max(1) && servers.iter().all(has_settings) && share_keys
    }

    /// Why an agent that restarted now would learn a setting of this cluster, and not of `next`.
    pub(crate) fn lags_behind(&self, next: &Self, servers: &[NodeObject]) -> Option<String> {
        let (mut outdated, wanted) = (read_by_agents(&self.config), read_by_agents(&next.config));
        outdated.retain(|it| !wanted.contains(it));
        servers.iter().find_map(|node| {
            let (key, _) =
                read_by_agents(&node.config()?).into_iter().find(|it| outdated.contains(it))?;
            Some(format!("{} still runs with the old `{key}`", node.name()))
        })
    }
}
