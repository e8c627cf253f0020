//! Whether a change of a node's settings restarts k3s.

use slipway_membership::NodeChange;

use super::Setup;
use crate::proxy::{self, NO_PROXY};
use crate::{K3sAddress, K3sProxy, K3sRole};

impl Setup {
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
}
