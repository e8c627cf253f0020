//! Virtual machines.

pub(super) mod agent;
mod boot;
pub(super) mod clone;
pub(super) mod cloudinit;
pub(crate) mod create;
pub(super) mod destroy;
mod disks;
mod hotplug;
pub(crate) mod migrate;
mod pending;
mod permissions;
pub(crate) mod power;
pub(super) mod read;
pub(super) mod resize;
pub(super) mod update;
mod values;
