//! Between `slipway_cluster` and its handle, its credentials and its control plane's pool.

use secrecy::ExposeSecret;
use serde_json::json;
use slipway_cluster::{CONTROL_PLANE, PoolName};
use slipway_k3s::K3sDatastore;
use slipway_node_resource::snapshot_folder;
use slipway_plugin::{Diagnostic, Result};
use slipway_talos::USUAL_CONTRACT;
use slipway_talos_config::{Contract, Secrets};

use super::{CREATING, Cluster};
use crate::arguments::PoolTalos;
use crate::credentials::unusable_secrets;
use crate::handle::{Confidential, Defaults, FORMAT, Handle, K3sDefaults, K3sSecrets};
use crate::wiring::Group;

const CREDENTIALS_LIFETIME: std::time::Duration = std::time::Duration::from_secs(365 * 24 * 3600);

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
        let port = self.k3s.as_ref().map_or(6443, |it| it.port());
        self.network.vip().map(|vip| format!("https://{vip}:{port}"))
    }

    fn api_endpoint(&self) -> Result<String> {
        let missing = || {
            Diagnostic::invalid("Set `network.vip`, or an `endpoint` of your own.")
                .at(Self::NETWORK)
        };
        self.endpoint.clone().or(self.vip_endpoint()).ok_or_else(missing)
    }

    pub(super) fn own_secrets(&self) -> Result<Option<Secrets>> {
        let text = self.talos.as_ref().and_then(|it| it.secrets.as_ref());
        text.map(|it| Secrets::from_yaml(it.expose_secret())).transpose().map_err(unusable_secrets)
    }

    pub(super) fn stored_handle(&self) -> Result<&Handle> {
        self.handle.as_ref().ok_or_else(|| {
            Diagnostic::error(
                "Damaged state",
                "The state of this cluster has no `handle`, which holds its keys. Restore the \
                 state from a backup, or remove the cluster from the state and import it again.",
            )
        })
    }

    /// That of a new cluster. Without an `id` it serves only a plan, and lacks Talos's slow keys.
    pub(super) fn first_handle(&self, id: Option<String>) -> Result<Handle> {
        let mut kept = Confidential::default();
        if let Some(k3s) = &self.k3s {
            k3s.check_new()?;
            let datastore = k3s.datastore().unwrap_or(K3sDatastore::Etcd);
            kept.k3s = Some(K3sSecrets::new(
                &self.name,
                &self.api_endpoint()?,
                datastore,
                k3s.token.as_ref(),
            )?);
        }
        let Some(talos) = &self.talos else { return self.handle_with(id, None, kept) };
        // A newer contract would put the same settings in other documents.
        let contract: Contract =
            USUAL_CONTRACT.min(talos.version.parse().map_err(Diagnostic::invalid)?);
        if id.is_some() {
            let secrets = self.own_secrets()?.map_or_else(|| Secrets::generate(contract), Ok);
            kept.talos_secrets =
                secrets.map_err(unusable_secrets)?.to_yaml().expose_secret().into();
        }
        self.handle_with(id, Some(contract.to_string()), kept)
    }

    /// The handle that these arguments give. It takes what never changes from `before`.
    pub(super) fn handle_after(&self, before: &Handle) -> Result<Handle> {
        self.handle_with(before.id.clone(), before.defaults()?.contract, before.confidential()?)
    }

    pub(super) fn handle_with(
        &self,
        id: Option<String>,
        contract: Option<String>,
        mut kept: Confidential,
    ) -> Result<Handle> {
        let (talos, endpoint) = (self.talos.as_ref(), self.api_endpoint()?);
        kept.patches = talos.and_then(|it| it.config_patches.clone()).unwrap_or_default();
        kept.registries = self.registries.clone().unwrap_or_default();
        if let Some((secrets, k3s)) = kept.k3s.as_mut().zip(self.k3s.as_ref()) {
            let cluster = &mut secrets.cluster;
            (cluster.config, cluster.endpoint) = (k3s.config(), K3sSecrets::endpoint(&endpoint)?);
            // Generated HCL cannot hold a secret, so an imported cluster keeps its database.
            let unnamed = if self.imported.is_some() {
                cluster.datastore.clone()
            } else {
                K3sDatastore::Etcd
            };
            cluster.datastore = k3s.datastore().unwrap_or(unnamed);
            secrets.environment.clone_from(&k3s.environment);
        }
        let defaults = Defaults {
            endpoint,
            contract,
            network: self.network.clone(),
            proxmox: self.proxmox.clone(),
            extensions: talos.and_then(|it| it.extensions.clone()).unwrap_or_default(),
            k3s: self.k3s.clone().map(|it| K3sDefaults {
                template: it.template,
                airgap: it.airgap,
                kube_vip_image: it.kube_vip_image,
            }),
            health_checks: self.health_checks.clone().unwrap_or_default(),
            storage_checks: self.storage_checks.clone(),
            drain_timeout: self.drain_timeout,
            has_patches: !kept.patches.is_empty(),
            keep_imported_settings: self.keep_imported_settings,
        };
        Ok(Handle {
            format: FORMAT,
            id,
            name: self.name.clone(),
            kubernetes_version: self.kubernetes_version.clone(),
            talos_version: talos.map(|it| it.version.clone()),
            deletion_protection: self.deletion_protection,
            defaults: text_of(json!(defaults)),
            secrets: Some(text_of(json!(kept)).into()),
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
            talos: self.talos.clone().map(|it| PoolTalos {
                version: None,
                extensions: it.control_plane_extensions,
                config_patches: it.control_plane_patches,
            }),
            force_removal: own.force_removal,
            discard_local_volumes: own.discard_local_volumes,
            manifests: self.manifests.clone().unwrap_or_default(),
            snapshot_folder: snapshot_folder(&self.snapshot_directory),
            has_own_secrets: self.talos.as_ref().is_some_and(|it| it.secrets.is_some()),
            imported: self.imported.clone(),
            ..Group::default()
        }
    }

    pub(super) fn with_new_credentials(self) -> Result<Self> {
        let issued = self.stored_handle()?.issue(CREDENTIALS_LIFETIME)?;
        Ok(Self {
            talosconfig: issued.talosconfig,
            ssh_private_key: issued.ssh_private_key,
            kubeconfig: Some(issued.kubeconfig),
            ca_certificate: Some(issued.ca_certificate),
            client_certificate: Some(issued.client_certificate),
            client_key: Some(issued.client_key),
            endpoint: Some(issued.endpoint),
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
