//! When a config may name an older Kubernetes than the node has.

use slipway_talos_config::Downgrade;

use crate::TalosNotice;

/// Kubernetes cannot be downgraded, but a version that never came to run must not be a trap.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rollback {
    Never,
    /// The node may never have run its version, unless it is healthy now.
    IfUnhealthy,
    /// The caller knows which version the node last ran, and stays at or above it.
    Always,
}

impl Rollback {
    pub fn is_allowed(self, is_healthy: bool) -> bool {
        self == Self::Always || (self == Self::IfUnhealthy && !is_healthy)
    }
}

/// The refusal, with the ways out.
pub(crate) fn explain(Downgrade { path, from, to }: &Downgrade) -> String {
    format!(
        "Going from {from} to {to} is a downgrade of {path}, and Kubernetes does not support \
         downgrades. If the node was upgraded with talosctl, set `kubernetes_version` to \
         {from}. To downgrade anyway, first make the change with `talosctl edit machineconfig`."
    )
}

impl TalosNotice {
    pub fn kubernetes_downgrade(node: &str, downgrade: &Downgrade) -> Self {
        Self::error(
            format!("This plan would downgrade Kubernetes on node {node}"),
            explain(downgrade),
        )
    }
}
