//! With the binaries in `PEER_BPG`.

mod files;
