//! k3s over SSH and HTTPS: what a cluster's nodes share, the files that make a host one of them,
//! and the jobs that create, update and remove a node. Start at [`K3sEngine`], which takes a
//! [`K3sNodeSpec`]. `docs/k3s.md` is the manual.

mod address;
mod api;
mod authority;
pub mod cloud_init;
mod cluster;
mod config;
mod datastore;
mod discovery;
mod distribution;
mod error;
mod etcd;
mod files;
mod host;
mod https;
mod journal;
mod kubeconfig;
mod login;
mod marks;
mod node;
mod probe;
mod release;
mod role;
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
pub(crate) use api::Registered;
pub use authority::{Bundle, CaHash};
pub use cluster::{
    Authorities, Authority, Cluster, ClusterHandle, ClusterSecret, ClusterSpec, InvalidSecret,
};
pub(crate) use config::DEFAULT_DATA_DIR;
pub use config::{Config, Scope};
pub use datastore::{Datastore, External, check_endpoint};
pub use discovery::{Basis, Discovery};
pub use error::{Error, Result};
pub use files::{check_environment, check_manifests, check_registries};
pub(crate) use host::Host;
pub use https::Https;
pub use kubeconfig::{Credential, Kubeconfig};
pub(crate) use login::Login;
pub use login::{HostKeys, SshCredentials, SshDefaults, SshEndpoint, SshSpec};
pub use marks::{Taint, check_labels, kubelet_may_set};
pub use node::{
    AppliedNode, Disruption, ImportedNode, K3sEngine, K3sNodeSpec, NodeJobError, NodeMismatch,
    PriorNode, RefreshedNode, RoleSpec,
};
pub(crate) use probe::Probe;
pub use release::{CHANNEL_URL, RELEASE_URL, Releases, check_channel};
pub use role::Role;
pub use setup::{Extras, Proxy, Setup};
pub use token::Token;
pub use version::Version;
