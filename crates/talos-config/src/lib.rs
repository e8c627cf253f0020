//! Talos machine configs without talosctl: secrets, generation, patches, checks and comparison.
//!
//! The crate is pure: it reads the clock and the random generator when it makes keys, and does no
//! other I/O. `docs/talos-config.md` is the manual.

mod compare;
mod config;
mod contract;
mod document;
mod error;
mod generate;
mod identity;
mod images;
mod inheritance;
mod limits;
mod marks;
mod network;
mod patch;
mod pki;
mod pulls;
mod schema;
mod schematic;
mod validate;
mod value;
mod yaml;

#[cfg(test)]
mod tests;

pub use compare::{changed_identity, changed_paths, needs_reboot};
pub use config::{MachineConfig, MachineType};
pub use contract::{Contract, KubernetesVersion};
pub use error::{ConfigError, Result, Warning};
pub use generate::{Input, generate};
pub use images::Downgrade;
pub use inheritance::Difference;
pub use network::check_endpoint;
pub use patch::Patch;
pub use pki::{
    Authority, Certs, ClientCredentials, ClusterIdentity, ClusterSecrets, Kubeconfig, Secrets,
    ServiceAccount, TrustdInfo, certificate_validity, talosconfig, validity_from,
};
pub use pulls::Image;
pub use schematic::Schematic;
pub use validate::{Finding, Severity};
