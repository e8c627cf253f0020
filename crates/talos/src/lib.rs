//! A client for the Talos API, and Talos as a distribution of the membership engine.

mod address;
mod bootstrap;
mod connection;
mod control_planes;
mod diagnosis;
mod error;
pub mod factory;
mod health;
mod logs;
mod machine;
mod newcomer;
mod node;
mod probe;
mod reconfigure;
mod rejection;
mod resources;
mod route;
mod services;
mod serving;
mod skew;
mod snapshot;
mod solo;
mod static_pods;
mod tls;
mod upgrade;

#[allow(dead_code, clippy::all, reason = "generated, and shared with the lab")]
mod proto {
    include!(concat!(env!("OUT_DIR"), "/talos.rs"));
}

pub use address::{Address, short_name};
pub use connection::Connection;
pub use error::{Error, Kind, Result};
pub use health::{Expected, check_health};
pub use machine::{ApplyMode, role_of};
pub use newcomer::{KnownNodes, Newcomer};
pub use node::{FormerMember, Founding, Node, Spec};
pub use probe::Sighting;
pub use proto::resources::DiskSpec as Disk;
pub use route::{Reached, Route};
pub use serving::Serving;
pub use snapshot::check_snapshot;
pub use solo::Solo;
pub use tls::Identity;
pub use upgrade::{check_upgrade, needs_upgrade};
