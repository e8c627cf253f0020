//! A client for the Talos API, and Talos as a distribution of the membership engine.

mod address;
mod connection;
mod error;
pub mod factory;
mod health;
mod machine;
mod node;
mod probe;
mod resources;
mod route;
mod snapshot;
mod solo;
mod tls;
mod upgrade;

#[allow(dead_code, clippy::all, reason = "generated, and shared with the lab")]
mod proto {
    include!(concat!(env!("OUT_DIR"), "/talos.rs"));
}

pub use address::Address;
pub use connection::Connection;
pub use error::{Error, Kind, Result};
pub use health::{Expected, check_health};
pub use machine::{ApplyMode, role_of};
pub use node::{Founding, Node, Spec};
pub use probe::Sighting;
pub use proto::resources::DiskSpec as Disk;
pub use route::{Reached, Route};
pub use snapshot::check_snapshot;
pub use solo::Solo;
pub use tls::Identity;
pub use upgrade::{check_upgrade, needs_upgrade};
