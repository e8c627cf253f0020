//! bpg/proxmox.

mod conformance;
mod real;
