//! Data sources.

mod cluster;
mod datastores;
mod look_up;
mod vm_details;
mod vms;

pub(crate) use cluster::{Node, Nodes, Version};
pub(crate) use datastores::Datastores;
pub(crate) use vm_details::VmDetails;
pub(crate) use vms::{OneVm, Vms};
