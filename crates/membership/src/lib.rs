//! Adds, changes and removes the nodes of a cluster without losing quorum, for any distribution.
//!
//! [`next`] is pure: it maps what is observed and what is wanted to one step. [`Cluster::run`]
//! takes that step through a [`Distribution`], and observes again. [`Cluster::foresee`] gathers
//! what a plan says about all nodes, which no single node's resource can know.

mod cluster;
mod distribution;
mod executor;
mod forecast;
mod kubernetes;
mod observation;
mod planner;
mod skew;
mod version;

pub use cluster::{Cluster, Clusters, Turn};
pub use distribution::{Distribution, Failure, Work};
pub use executor::{Job, Outcome};
pub use forecast::{Intent, Loss};
pub use kubernetes::{CORDON_MARK, Credentials, Kubernetes, Readiness};
pub use observation::{
    Change, Datastore, Goal, Machine, Member, NodeObject, Observed, Outlook, Presence, Progress,
    Role, Survey, Wanted,
};
pub use planner::{Decision, Step, live_change_blocker, next, restart_blocker};
pub use version::Version;
