//! A client for the Proxmox VE API, versions 8.4 and 9. It knows nothing of Terraform.

mod client;
mod cluster;
mod config;
mod endpoint;
mod error;
mod login;
mod loose;
mod pools;
mod properties;
mod qemu;
mod retry;
mod storage;
mod task;

pub use client::{Client, Params, RequestLog, Settings};
pub use cluster::{Guest, ListedStorage, Node, NodeStatus, Resources, Version};
pub use config::{Config, Snapshot};
pub use endpoint::Endpoint;
pub use error::{Error, Kind, Result};
pub use login::{ApiToken, Credentials};
pub use pools::{Pool, PoolMember};
pub use properties::Properties;
pub use qemu::{GuestInterface, Qemu};
pub use retry::Retry;
pub use storage::{Storage, Upload, Volume, VolumeId};
pub use task::Task;
