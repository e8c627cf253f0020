//! What a cluster hands to its pools. Every later release must be able to read it.

use std::collections::BTreeMap;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use slipway_cluster_k3s::{Inherited, LoginSeed, new_cluster};
use slipway_k3s::{K3sCluster, K3sDatastore, K3sEndpoint};
use slipway_plugin::{Diagnostic, Model, Result};
use slipway_talos_config::{Difference, Secrets};

use crate::arguments::{Check, Network, Proxmox, Registry};
use crate::credentials::unusable_secrets;
use crate::wiring::path;

pub(crate) const FORMAT: u32 = 1;

/// A plan that creates the cluster knows all but its `id` and its `secrets`.
#[derive(Model, Clone)]
pub(crate) struct Handle {
    /// The version of the handle's layout, for Slipway's own use.
    pub format: u32,
    /// The cluster's random ID.
    pub id: Option<String>,
    /// The cluster's name.
    pub name: String,
    /// The Kubernetes version that the control plane has reached.
    pub kubernetes_version: String,
    /// The Talos release that the control plane has reached. Without it, the cluster runs k3s.
    pub talos_version: Option<String>,
    /// The cluster's `deletion_protection`. While it is `true`, PodDisruptionBudgets and local
    /// volumes can stop the destroy of a pool.
    pub deletion_protection: bool,
    /// The settings that pools inherit from the cluster, in an internal format.
    pub defaults: String,
    /// The cluster's keys, patches and registry settings, in an internal format. They give full
    /// control of the cluster.
    pub secrets: Option<SecretString>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Defaults {
    pub endpoint: String,
    /// The minor release of Talos whose shape of config the nodes have.
    pub contract: Option<String>,
    pub network: Network,
    pub proxmox: Proxmox,
    pub extensions: Vec<String>,
    pub k3s: Option<K3sDefaults>,
    pub health_checks: BTreeMap<String, Check>,
    pub storage_checks: Option<Vec<String>>,
    pub drain_timeout: Duration,
    /// Whether [`Confidential`] has any, for a plan that does not know it yet.
    pub has_patches: bool,
    pub keep_imported_settings: Option<bool>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct K3sDefaults {
    pub template: Option<String>,
    pub airgap: bool,
    pub kube_vip_image: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Confidential {
    /// As `talosctl gen secrets` writes them. Empty on k3s, and in a plan that is yet to make them.
    pub talos_secrets: String,
    pub patches: Vec<String>,
    pub registries: BTreeMap<String, Registry>,
    /// What a new Talos pool takes from a control plane that was imported.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inherited: Vec<Difference>,
    pub k3s: Option<K3sSecrets>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct K3sSecrets {
    pub cluster: K3sCluster,
    pub seed: LoginSeed,
    pub environment: Option<BTreeMap<String, String>>,
    /// What a new pool takes from a control plane that was imported.
    pub inherited: Inherited,
}

impl K3sSecrets {
    pub fn new(
        name: &str,
        endpoint: &str,
        datastore: K3sDatastore,
        token: Option<&SecretString>,
    ) -> Result<Self> {
        let cluster = new_cluster(name, Self::endpoint(endpoint)?, datastore, token)
            .map_err(unusable_secrets)?;
        Ok(Self {
            seed: LoginSeed::of(&cluster),
            cluster,
            environment: None,
            inherited: Inherited::default(),
        })
    }

    pub fn endpoint(url: &str) -> Result<K3sEndpoint> {
        url.parse().map_err(|cause| Diagnostic::invalid(cause).at(path(&["endpoint"])))
    }
}

impl Handle {
    /// What an imported pool has until it is given its cluster's.
    pub fn placeholder() -> Self {
        Self {
            format: 0,
            id: None,
            name: String::new(),
            kubernetes_version: String::new(),
            talos_version: None,
            deletion_protection: true,
            defaults: "Replace this whole object with slipway_cluster.NAME.handle".into(),
            secrets: None,
        }
    }

    pub fn is_placeholder(&self) -> bool {
        self.format == 0
    }

    /// For an apply, which must not go on with the stand-ins of a plan.
    pub fn check_whole(&self) -> Result<()> {
        self.defaults()?;
        self.id.as_ref().and(self.secrets.as_ref()).map(drop).ok_or_else(damaged)
    }

    pub fn defaults(&self) -> Result<Defaults> {
        self.read(&self.defaults)
    }

    pub fn confidential(&self) -> Result<Confidential> {
        self.secrets
            .as_ref()
            .map_or(Ok(Confidential::default()), |it| self.read(it.expose_secret()))
    }

    /// Those of Talos.
    pub fn secrets(&self) -> Result<Secrets> {
        let secrets = Secrets::from_yaml(&self.confidential()?.talos_secrets);
        secrets.ok().filter(|_| self.id.is_some()).ok_or_else(damaged)
    }

    fn read<T: DeserializeOwned>(&self, text: &str) -> Result<T> {
        if self.format > FORMAT {
            let detail = format!(
                "The cluster's handle has format {}, and this release of Slipway reads only \
                 formats up to {FORMAT}.",
                self.format
            );
            return Err(Diagnostic::error(
                "The cluster's handle is from a newer release of Slipway",
                detail,
            )
            .advise("Upgrade the provider."));
        }
        serde_json::from_str(text).map_err(|_| damaged())
    }
}

pub(crate) fn damaged() -> Diagnostic {
    Diagnostic::error(
        "Unusable handle",
        "The cluster's handle is incomplete or was modified. Pass the entire `handle` output of \
         a `slipway_cluster`, unchanged.",
    )
}
