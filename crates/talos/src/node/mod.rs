//! One Talos node through its whole life, in plain values.
//!
//! A caller describes the node as a [`TalosNodeSpec`], stores the [`TalosNodeState`] that comes
//! back, and hands both in again as the [`PriorTalosNode`] of the next change.

mod access;
mod apply;
mod job;
mod manifests;
mod marks;
mod pins;
mod plan;
mod pooled;
mod refresh;
mod render;
mod spec;
mod state;
#[cfg(test)]
mod tests;
mod transition;

pub use access::TalosNode;
pub use apply::{TalosApplied, TalosRemoval};
pub use plan::TalosNodePlan;
pub use render::{USUAL_CONTRACT, USUAL_KUBERNETES};
pub use spec::TalosNodeSpec;
pub use state::{PriorTalosNode, TalosNodeOrigin, TalosNodeState, TalosNodeStatus};
