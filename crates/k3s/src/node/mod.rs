//! The life of one node, in plain values: its plan, its jobs, its refresh and its import.

mod apply;
mod engine;
mod facts;
mod fixed;
#[cfg(test)]
mod fixed_tests;
mod import;
mod plan;
mod pooled;
mod refresh;
mod spec;
#[cfg(test)]
mod tests;

pub use apply::{AppliedNode, NodeJobError, NodeRemoval};
pub use engine::K3sEngine;
pub use facts::HostFacts;
pub use import::{ImportedNode, NodeSettings};
pub use plan::{Disruption, NodeMismatch};
pub use refresh::{NOT_INSTALLED, RefreshedNode};
pub use spec::{K3sNodeSpec, PriorNode, RoleSpec};
