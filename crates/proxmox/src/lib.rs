//! A client for the Proxmox VE API, versions 8.4 and 9. It knows nothing of Terraform.

mod client;
mod cluster;
mod config;
mod credentials;
mod endpoint;
mod failure;
mod headers;
mod hotplug_failure;
mod login;
mod loose;
mod mappings;
mod network;
mod params;
mod pools;
mod properties;
mod qemu;
mod retry;
mod storage;
mod task;
mod transport;
mod url_secrets;

pub use client::{ProxmoxClient, ProxmoxClientSettings};
pub use cluster::{
    Guest, ListedNode, ListedStorage, NodeMemory, NodeStatus, Processors, ProxmoxVersion, Resources,
};
pub use config::{Config, Snapshot};
pub use credentials::{ApiToken, ProxmoxCredentials};
pub use endpoint::ProxmoxEndpoint;
pub use failure::{VmCondition, blames_a_lock, blames_a_storage, lacks_quorum, lost_its_worker};
pub use headers::ExtraHeaders;
pub use hotplug_failure::HotplugFailure;
pub use mappings::PciMapping;
pub use network::NodeInterface;
pub use params::Params;
pub use pools::{PoolMember, ResourcePool};
pub use properties::Properties;
pub use qemu::{GuestInterface, Qemu};
pub use retry::retry;
pub use storage::{Storage, Upload, UrlMetadata, Volume, VolumeId};
pub use task::ProxmoxTask;
pub use transport::RequestLog;
