//! k3s over SSH and HTTPS: what a cluster's nodes share, the files that make a host one of them,
//! and the steps that the membership engine takes on it. `docs/k3s.md` is the manual.

mod address;
mod adopt;
mod api;
mod authority;
pub mod cloud_init;
mod cluster;
mod config;
mod datastore;
mod discovery;
mod error;
mod etcd;
mod files;
mod host;
mod https;
mod journal;
mod kubeconfig;
mod marks;
mod node;
mod probe;
mod release;
mod route;
mod script;
mod setup;
mod startup;
mod token;
mod version;
mod yaml;

#[cfg(test)]
mod tests;

pub use address::{Address, Endpoint, is_dns_name};
pub use adopt::adopt;
pub use api::{Registered, registered};
pub use authority::{Bundle, CaHash};
pub use cluster::{Authorities, Authority, Cluster};
pub use config::{Config, Scope};
pub use datastore::{Datastore, External, check_endpoint};
pub use discovery::{Basis, Discovery};
pub use error::{Error, Result};
pub use files::{check_environment, check_manifests, check_registries, plain};
pub use host::{Host, Login};
pub use https::Https;
pub use kubeconfig::{Credential, Kubeconfig};
pub use marks::{Taint, check_labels, kubelet_may_set};
pub use node::{Neighbours, Node, Task};
pub use probe::Probe;
pub use release::{CHANNEL_URL, RELEASE_URL, Releases, check_channel};
pub use setup::{DEFAULT_DATA_DIR, Extras, Proxy, Role, Setup};
pub use token::{Token, new_password};
pub use version::Version;
