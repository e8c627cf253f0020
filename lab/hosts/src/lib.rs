//! Real Debian hosts under systemd-nspawn, and a mirror that serves a stand-in for k3s.
//!
//! `docs/lab-hosts.md` says what is real and what is not.

mod addresses;
mod fleet;
mod host;
mod layer;
mod mirror;
mod network;
mod seed;

pub use fleet::{HostFleet, HostFleetOptions};
pub use host::{Host, Machine};
pub use mirror::VERSIONS;
pub use network::{GATEWAY, SUBNET};
pub use seed::Seed;
