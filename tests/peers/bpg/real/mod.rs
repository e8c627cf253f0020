//! With the binaries in `PEER_BPG`.

mod files;
mod generator;
mod hardware;
mod vms;
