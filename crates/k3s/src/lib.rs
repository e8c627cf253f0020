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
mod etcd;
mod files;
mod host;
mod https;
mod journal;
mod kubeconfig;
mod login;
mod marks;
mod node;
mod node_object;
mod owned_host;
mod probe;
mod proxy;
mod registries;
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
mod input_tests;
#[cfg(test)]
mod tests;

pub use address::{K3sAddress, K3sEndpoint, is_dns_name};
pub use authority::{Bundle, CaHash};
pub use cluster::{
    ClusterHandle, ClusterPart, ClusterSecret, ClusterSpec, InvalidSecret, K3sAuthorities,
    K3sAuthority, K3sCluster, Networks, Obstacle,
};
pub(crate) use config::DEFAULT_DATA_DIR;
pub use config::{ConfigScope, K3sConfig};
pub use datastore::{External, K3sDatastore, check_endpoint};
pub use discovery::{Basis, Discovery};
pub use files::{check_environment, check_manifests};
pub(crate) use host::Host;
pub use host::is_unexpected_host_key;
pub(crate) use https::Https;
pub use https::await_api;
pub use kubeconfig::{Credential, KubeconfigFile};
pub(crate) use login::Login;
pub use login::{HostKeys, SshCredentials, SshDefaults, SshEndpoint, SshSpec};
pub use marks::{Taint, check_labels, kubelet_may_set};
pub use node::{
    AppliedNode, Disruption, HostFacts, ImportedNode, K3sEngine, K3sNodeSpec, NOT_INSTALLED,
    NodeJobError, NodeMismatch, NodeRemoval, NodeSettings, PriorNode, RefreshedNode, RoleSpec,
};
pub(crate) use node_object::NodeObject;
pub use owned_host::{FoundK3sHost, FoundK3sNode, OwnedHost};
pub(crate) use probe::Probe;
pub use proxy::K3sProxy;
pub use registries::check_registries;
pub use release::{CHANNEL_URL, RELEASE_URL, Releases, check_channel};
pub use role::K3sRole;
pub use setup::{Extras, Setup};
pub use token::{Token, new_password};
pub use version::K3sVersion;
pub use yaml::write as write_yaml;
