//! A connected cluster, and what the operations on it share.

mod activity;
mod files;
mod ha;
mod handle;
mod ids;
mod known_vms;
mod listing;
mod locks;
mod quorum;
mod shell;
mod storage_load;
mod uploads;
mod valid_names;

pub use ha::HaSettings;
pub use handle::ProxmoxCluster;
pub(crate) use known_vms::{Candidate, CandidateName};
pub(crate) use locks::Lock;
pub(crate) use shell::SshAccess;
pub use shell::{NodeAddress, NodeShell};
pub(crate) use storage_load::{Risk, Room};
pub use valid_names::list_names;
