//! With the binaries in `PEER_BPG`.

mod generator;
mod hardware;
mod vms;
