//! A cluster: what is declared of it, and what its nodes are then given.

mod change;
mod handle;
mod import;
mod networks;
mod on_host;
mod running;
mod shared;
mod spec;

pub use change::{ClusterPart, Obstacle};
pub use handle::ClusterHandle;
pub(crate) use import::read_from_server;
pub use networks::Networks;
pub(crate) use on_host::SharedSettings;
pub(crate) use shared::AUTHORITIES;
pub use shared::{K3sAuthorities, K3sAuthority, K3sCluster};
pub use spec::{ClusterSecret, ClusterSpec, InvalidSecret};
