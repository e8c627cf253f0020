//! How to reach a cluster, from plain values and from the environment.

mod connect;
mod credentials;
mod error;
mod ssh;
mod values;
mod variables;

pub use connect::TLS_VERSIONS;
pub use error::{ProxmoxSetting, ProxmoxSettingsError};
pub use values::{NodeSshSettings, ProxmoxSettings, RequestLogSettings, TlsDefaults};
