//! Adds, changes and removes the nodes of a cluster without losing quorum or data, for any
//! distribution.
//!
//! The planner is pure: it maps what is observed and what is wanted to one step. [`run_job`] takes
//! that step through a [`Distribution`], and observes again. A [`Coordinator`] holds what the nodes
//! of one cluster share in one plan or one apply. All that passes from a plan to its apply is the
//! [`RemovalPlan`] of each node that goes.

mod coordinator;
mod distribution;
mod executor;
mod forecast;
mod holders;
mod job;
mod lease;
mod locks;
mod node_api;
mod observation;
mod operation;
mod planner;
pub mod process;
mod record;
mod removal;
mod rollout;
mod roster;
mod skew;

pub use coordinator::{Coordinator, Coordinators};
pub use distribution::{Distribution, Work};
pub use executor::run_job;
pub use forecast::{NodeProposal, PlanNotice, PlanVerdict};
pub use job::{Job, JobOutcome};
pub use node_api::NodeApi;
pub use observation::{
    DatastoreStatus, EtcdMember, Goal, Lacks, MachineStatus, NodeChange, NodeRole, Presence,
    Restore, Survey, Wanted,
};
pub(crate) use observation::{NodeObject, Observed, Progress};
pub use operation::Operation;
pub(crate) use planner::{Decision, Step, next};
pub use record::{Consent, Joined, NextNode, NodeRecord};
pub use removal::{RemovalPlan, Safeguards};
pub use skew::{KUBELET_LAG, SkewCheck};
