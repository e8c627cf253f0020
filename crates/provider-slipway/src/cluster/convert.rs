//! Between `slipway_cluster` and its handle, its credentials and its control plane's pool.

use secrecy::ExposeSecret;
use serde_json::json;
use slipway_cluster::{CONTROL_PLANE, PoolName};
use slipway_node_resource::snapshot_folder;
use slipway_plugin::{Diagnostic, Result};
use slipway_talos::{TalosAddress, USUAL_CONTRACT};
use slipway_talos_config::{Contract, Secrets, talosconfig, validity_from};

use super::{CREATING, Cluster};
use crate::arguments::PoolTalos;
use crate::handle::{Confidential, Defaults, FORMAT, Handle};
use crate::wiring::Group;

const CREDENTIALS_LIFETIME: std::time::Duration = std::time::Duration::from_secs(365 * 24 * 3600);

pub(super) fn unusable_secrets(cause: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error("Unusable secrets", cause)
}

impl Cluster {
    pub(super) fn pool_name(&self) -> PoolName {
        PoolName { cluster: self.name.clone(), pool: CONTROL_PLANE.into() }
    }

    pub(super) fn is_creating(&self) -> bool {
        self.status.as_deref() == Some(CREATING)
    }

    /// Nothing is known to depend on a cluster whose create did not end.
    pub(super) fn is_protected(&self) -> bool {
        self.deletion_protection && !self.is_creating()
    }

    pub(super) fn vip_endpoint(&self) -> Option<String> {
        self.network.vip().map(|vip| format!("https://{vip}:6443"))
    }

    pub(super) fn own_secrets(&self) -> Result<Option<Secrets>> {
        let parsed = self.talos.secrets.as_ref().map(|it| Secrets::from_yaml(it.expose_secret()));
        parsed.transpose().map_err(unusable_secrets)
    }

    pub(super) fn stored_handle(&self) -> Result<&Handle> {
        self.handle
            .as_ref()
            .ok_or_else(|| Diagnostic::error("Damaged state", "The cluster has no `handle`."))
    }

    /// That of a new cluster. A newer contract would put the same settings in other documents.
    pub(super) fn first_contract(&self) -> Result<Contract> {
        Ok(USUAL_CONTRACT.min(self.talos.version.parse().map_err(Diagnostic::invalid)?))
    }

    /// The handle that these arguments give. It takes what never changes from `before`.
    pub(super) fn handle_after(&self, before: &Handle) -> Result<Handle> {
        self.handle_with(
            before.id.clone(),
            before.defaults()?.contract,
            before.confidential()?.talos_secrets,
        )
    }

    pub(super) fn handle_with(
        &self,
        id: Option<String>,
        contract: String,
        talos_secrets: String,
    ) -> Result<Handle> {
        let missing = || {
            Diagnostic::invalid("Set `network.vip`, or an `endpoint` of your own.")
                .at(Self::NETWORK)
        };
        let patches = self.talos.config_patches.clone().unwrap_or_default();
        let defaults = Defaults {
            endpoint: self.endpoint.clone().or(self.vip_endpoint()).ok_or_else(missing)?,
            contract,
            network: self.network.clone(),
            proxmox: self.proxmox.clone(),
            extensions: self.talos.extensions.clone().unwrap_or_default(),
            health_checks: self.health_checks.clone().unwrap_or_default(),
            storage_checks: self.storage_checks.clone(),
            drain_timeout: self.drain_timeout,
            has_patches: !patches.is_empty(),
        };
        let confidential = Confidential {
            talos_secrets,
            patches,
            registries: self.registries.clone().unwrap_or_default(),
        };
        Ok(Handle {
            format: FORMAT,
            id,
            name: self.name.clone(),
            kubernetes_version: self.kubernetes_version.clone(),
            talos_version: self.talos.version.clone(),
            deletion_protection: self.deletion_protection,
            defaults: text_of(json!(defaults)),
            secrets: Some(text_of(json!(confidential)).into()),
        })
    }

    pub(super) fn group(&self) -> Group {
        let own = self.control_plane.clone();
        Group {
            name: CONTROL_PLANE.into(),
            size: own.size,
            machine: own.machine,
            generation: own.generation,
            replace: own.replace,
            max_surge: own.max_surge,
            max_unavailable: own.max_unavailable,
            labels: own.labels,
            taints: own.taints,
            proxmox: own.proxmox,
            talos: PoolTalos {
                config_patches: self.talos.control_plane_patches.clone(),
                ..PoolTalos::default()
            },
            force_removal: own.force_removal,
            discard_local_volumes: own.discard_local_volumes,
            manifests: self.manifests.clone().unwrap_or_default(),
            snapshot_folder: snapshot_folder(&self.snapshot_directory),
            has_own_secrets: self.talos.secrets.is_some(),
            ..Group::default()
        }
    }

    pub(super) fn with_new_credentials(self) -> Result<Self> {
        let handle = self.stored_handle()?;
        let (secrets, endpoint) = (handle.secrets()?, handle.defaults()?.endpoint);
        let validity = validity_from(None, Some(CREDENTIALS_LIFETIME));
        let (start, end) =
            validity.ok_or_else(|| unusable_secrets("the clock is too far ahead"))?;
        let admin = secrets
            .admin_kubeconfig_between(&self.name, &endpoint, start, end)
            .map_err(unusable_secrets)?;
        let talos_admin = secrets.issue_admin_between(start, end).map_err(unusable_secrets)?;
        // A node's address would go out of date with each replacement.
        let hosts = Vec::from_iter(TalosAddress::of_url(&endpoint).map(|it| it.host));
        Ok(Self {
            talosconfig: Some(talosconfig(&self.name, &talos_admin, &hosts, &[])),
            kubeconfig: Some(admin.raw),
            ca_certificate: Some(admin.credentials.ca_pem),
            client_certificate: Some(admin.credentials.certificate_pem),
            client_key: Some(admin.credentials.key_pem),
            endpoint: Some(endpoint),
            ..self
        })
    }
}

/// What is unset is left out, so that an argument which a later release adds changes no handle.
fn text_of(mut value: serde_json::Value) -> String {
    fn prune(value: &mut serde_json::Value) {
        if let Some(fields) = value.as_object_mut() {
            fields.retain(|_, it| !it.is_null());
            fields.values_mut().for_each(prune);
        }
        value.as_array_mut().into_iter().flatten().for_each(prune);
    }
    prune(&mut value);
    value.sort_all_objects();
    value.to_string()
}
