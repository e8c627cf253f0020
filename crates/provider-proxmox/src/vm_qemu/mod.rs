//! `proxmox_vm_qemu`: Telmate's schema, as a translation onto that of `proxmox_vm`.

mod from_vm;
mod model;
mod operations;
mod plan;
mod resource;
mod stored;
mod to_vm;

pub(crate) use model::VmQemu;
