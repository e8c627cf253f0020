//! The real plan and apply code against a model of a cluster and of Terraform, on a paused clock.

mod apply;
mod cluster;
mod data;
mod faults;
mod histories;
mod joins;
mod locks;
mod machines;
mod node;
mod plan;
mod removals;
mod resource;
mod restores;
mod rollouts;
mod world;
