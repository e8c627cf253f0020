//! Real Debian hosts under systemd-nspawn, and a mirror that serves a stand-in for k3s.
//!
//! `docs/contributing/lab-hosts.md` says what is real and what is not.

mod addresses;
mod cloud_init_network;
mod fleet;
mod host;
mod layer;
mod mirror;
mod network;
mod s3;
mod seed;

pub use cloud_init_network::CardSettings;
pub use fleet::{HostFleet, HostFleetOptions};
pub use host::{Host, Image, Machine};
pub use mirror::VERSIONS;
pub use network::{GATEWAY, SUBNET};
pub use s3::{S3_ACCESS_KEY, S3_BUCKET, S3_ENDPOINT, S3_SECRET_KEY};
pub use seed::Seed;
