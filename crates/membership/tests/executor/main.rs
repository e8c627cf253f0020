//! The real executor, with its locks and its queue, against a model of a cluster on a paused clock.

mod cluster;
mod faults;
mod histories;
mod joins;
mod locks;
mod node;
mod removals;
mod rollouts;
mod world;
