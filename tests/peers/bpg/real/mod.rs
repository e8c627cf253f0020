//! With the binaries in `PEER_BPG`.

mod files;
mod generator;
mod guide;
mod hardware;
mod vms;
