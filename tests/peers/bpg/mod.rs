//! bpg/proxmox.

mod real;
