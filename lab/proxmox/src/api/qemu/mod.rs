//! Virtual machines.

pub(super) mod agent;
mod boot;
pub(super) mod clone;
pub(super) mod cloudinit;
mod command_line;
pub(crate) mod create;
pub(super) mod destroy;
mod dimms;
mod disks;
mod emulator;
pub(super) mod ha_manager;
mod host;
mod hotplug;
pub(super) mod migrate;
pub(crate) mod migration;
mod pending;
mod permissions;
pub(super) mod power;
pub(crate) mod process;
pub(super) mod read;
mod reassign;
pub(super) mod resize;
pub(super) mod snapshots;
mod unplug;
pub(super) mod update;
mod values;
