//! Takes the planner's steps for one node, and observes again after each.

mod converge;
mod observe;
mod queue;
mod run;
mod steps;

pub use queue::run_job;
