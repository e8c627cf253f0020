//! What a cluster hands to its pools. Every later release must be able to read it.

use std::collections::BTreeMap;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use slipway_plugin::{Diagnostic, Model, Result};
use slipway_talos_config::Secrets;

use crate::arguments::{Check, Network, Proxmox, Registry};

pub(crate) const FORMAT: u32 = 1;

/// A plan that creates the cluster knows all but its `id` and its `secrets`.
#[derive(Model, Clone)]
pub(crate) struct Handle {
    /// The version of this object's layout.
    pub format: u32,
    /// The cluster's random ID.
    pub id: Option<String>,
    /// The cluster's name.
    pub name: String,
    /// The version of Kubernetes that the control plane has reached.
    pub kubernetes_version: String,
    /// The release of Talos that the control plane has reached.
    pub talos_version: String,
    /// Whether budgets and local volumes stop the delete of a pool.
    pub deletion_protection: bool,
    /// What pools take from the cluster, in a form that only the provider reads.
    pub defaults: String,
    /// The cluster's keys, patches and registries, in such a form too. They give full control.
    pub secrets: Option<SecretString>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Defaults {
    pub endpoint: String,
    /// The minor release of Talos whose shape of config the nodes have.
    pub contract: String,
    pub network: Network,
    pub proxmox: Proxmox,
    pub extensions: Vec<String>,
    pub health_checks: BTreeMap<String, Check>,
    pub storage_checks: Option<Vec<String>>,
    pub drain_timeout: Duration,
    /// Whether [`Confidential`] has any, for a plan that does not know it yet.
    pub has_patches: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Confidential {
    /// As `talosctl gen secrets` writes them. Empty in a plan that is yet to make them.
    pub talos_secrets: String,
    pub patches: Vec<String>,
    pub registries: BTreeMap<String, Registry>,
}

impl Handle {
    pub fn defaults(&self) -> Result<Defaults> {
        self.read(&self.defaults)
    }

    pub fn confidential(&self) -> Result<Confidential> {
        self.secrets
            .as_ref()
            .map_or(Ok(Confidential::default()), |it| self.read(it.expose_secret()))
    }

    /// For an apply, which must not go on with the stand-ins of a plan.
    pub fn secrets(&self) -> Result<Secrets> {
        let secrets = Secrets::from_yaml(&self.confidential()?.talos_secrets);
        secrets.ok().filter(|_| self.id.is_some()).ok_or_else(damaged)
    }

    fn read<T: DeserializeOwned>(&self, text: &str) -> Result<T> {
        if self.format > FORMAT {
            let detail = format!(
                "It has format {}, and this release knows formats up to {FORMAT}.",
                self.format
            );
            return Err(Diagnostic::error("A handle from a newer release", detail)
                .advise("Upgrade the provider."));
        }
        serde_json::from_str(text).map_err(|_| damaged())
    }
}

fn damaged() -> Diagnostic {
    Diagnostic::error(
        "Unusable handle",
        "Pass the `handle` of a `slipway_cluster` whole, and unchanged.",
    )
}
