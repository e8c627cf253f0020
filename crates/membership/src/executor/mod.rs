//! Takes the planner's steps for one node, and observes again after each.

mod converge;
mod observe;
mod queue;
mod removal;
mod run;
mod steps;
mod waiting;

pub use queue::run_job;
pub(crate) use run::PATIENCE;
