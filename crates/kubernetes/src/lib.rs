//! A Kubernetes client that asks whichever control plane answers.

mod attachments;
mod budgets;
mod claims;
mod client;
mod drain;
mod error;
mod events;
mod labels;
mod leases;
mod manifests;
mod nodes;
mod objects;
mod readiness;
mod server;
#[cfg(test)]
mod tests;
mod volumes;

pub use claims::Claim;
pub use client::{Kubernetes, KubernetesCredentials, get_text};
pub use drain::{Drain, DrainFor};
pub use error::{is_missing, transient};
pub use events::NodeEvent;
pub use labels::kubelet_may_set;
pub use leases::LeaseState;
pub use manifests::{Rejected, describe_object};
pub use nodes::{CORDON_MARK, NodeSummary};
pub use objects::ObjectQuery;
pub use readiness::Readiness;
pub use server::ApiServer;
