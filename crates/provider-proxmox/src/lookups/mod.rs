//! Data sources.

mod cluster;
mod datastores;
mod look_up;
mod vms;

pub(crate) use cluster::{Node, Nodes, Version};
pub(crate) use datastores::Datastores;
pub(crate) use vms::{OneVm, Vms};
