//! `proxmox_vm` and `proxmox_virtual_environment_vm`: bpg's schema, as a front of the VM engine.

mod bpg;
mod defaults;
pub mod devices;
mod engine;
mod from_telmate;
mod link;
mod model;
mod operations;
mod plan;
mod resource;
mod translate;
pub mod values;

pub(crate) use bpg::Dialect;
pub(crate) use engine::Caller;
pub(crate) use link::Direction;
pub(crate) use model::{CloneSource, SCSI_CONTROLLERS, Vm};
pub(crate) use plan::{
    Proposal, Removal, announce_repair, refuse_if_protected, review, review_replacement,
};
