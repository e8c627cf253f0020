//! Comparisons with recordings of Proxmox's own code, which are in `CONFORMANCE_DIR`.

mod cluster;
mod handlers;
