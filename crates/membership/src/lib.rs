//! Adds, changes and removes the nodes of a cluster without losing quorum, for any distribution.
//!
//! The planner is pure: it maps what is observed and what is wanted to one step. [`run_job`] takes
//! that step through a [`Distribution`], and observes again. A [`Coordinator`] holds what the nodes
//! of one cluster share, which no single node's resource can know.

mod bootstrap;
mod coordinator;
mod distribution;
mod executor;
mod folder;
mod forecast;
mod job;
mod locks;
mod node_api;
mod observation;
mod planner;
mod rollout;
mod skew;

pub use bootstrap::BootstrapRecord;
pub use coordinator::{Coordinator, Coordinators};
pub use distribution::{Distribution, Work};
pub use executor::run_job;
pub use forecast::{Forecast, Loss, NodeIntent};
pub use job::{Job, JobOutcome};
pub use locks::NodeLock;
pub use node_api::NodeApi;
pub use observation::{
    DatastoreStatus, EtcdMember, Goal, MachineStatus, NodeChange, NodeRole, Presence, Survey,
    Wanted,
};
pub(crate) use observation::{NodeObject, Observed, PendingChanges, Progress};
pub(crate) use planner::{Decision, Step, next};
pub use planner::{live_change_blocker, restart_blocker};
pub use skew::SkewCheck;
