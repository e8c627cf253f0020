//! `proxmox_vm_qemu`: Telmate's schema, as a translation onto that of `proxmox_vm`.

mod blocks;
mod boot;
mod checks;
mod flat;
mod from_config;
mod from_vm;
mod interpret;
mod model;
mod operations;
mod plan;
mod resource;
mod stored;
mod to_config;
mod to_vm;
mod values;

pub(crate) use model::VmQemu;
