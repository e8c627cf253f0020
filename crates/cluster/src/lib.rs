//! Pools of machines that are the nodes of a cluster. The control plane is a pool too.
//!
//! The planner is pure: it maps a [`PoolSpec`] and an [`ObservedPool`] to the next steps. A
//! [`Pool`] takes them through an [`Infrastructure`] and a [`PoolDistribution`], and observes again.
//! Each node joins, changes and leaves through the membership engine, which alone guards quorum.

mod addresses;
mod checks;
mod cluster_api;
mod distribution;
mod executor;
mod infrastructure;
mod machine;
mod mark;
mod node;
mod observation;
mod permit;
mod planner;
mod spec;

pub use addresses::AddressRanges;
pub use checks::{HealthCheck, STORAGE_SYSTEMS};
pub use cluster_api::ClusterApi;
pub use distribution::{Contact, NodeTask, PoolDistribution, PoolNode, Registry, Rendering};
pub use executor::{Forced, Outcome, Policy, Pool};
pub use infrastructure::{Freshness, Infrastructure, Inventory, Scope};
pub use machine::{Hardware, Host, Machine, Power};
pub use mark::{Creator, Digests, MARK_FORMAT, Mark, Stage};
pub use node::{ClusterNode, Health, MARK_ANNOTATION, POOL_LABEL};
pub use observation::{Member, ObservedPool};
pub use permit::Permit;
pub use planner::{
    Cause, Component, FINISHED_REASONS, Forecast, Step, VersionFault, check_versions, forecast,
};
pub use spec::{CONTROL_PLANE, PoolName, PoolSpec, Versions};
