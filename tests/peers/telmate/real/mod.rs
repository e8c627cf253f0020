//! With the binaries in `PEER_TELMATE`.

mod generator;
mod release;
mod vms;
