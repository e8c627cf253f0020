//! k3s as the membership engine's `Distribution`: how one node is looked at and acted on.

mod connections;
mod driver;
mod members;
mod same_cluster;
mod silent_servers;
mod snapshot;
mod steps;
mod survey;
mod task;

pub(crate) use connections::ServerConnections;
pub(crate) use driver::Driver;
pub(crate) use task::Task;
