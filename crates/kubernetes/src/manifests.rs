//! Server-side apply.

use kube::api::{DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::discovery::{Scope, pinned_kind};
use kube::{Api, ResourceExt};
use serde_json::Value;
use slipway_api::{Error, Result};

use crate::{Kubernetes, transient};

impl Kubernetes {
    /// Applies objects on the server's side, in order, as the field manager `manager`.
    pub async fn apply(&self, objects: &[Value], manager: &str) -> Result<()> {
        let (_, client) = self.nodes().await?;
        for object in objects {
            let object: DynamicObject =
                serde_json::from_value(object.clone()).map_err(malformed)?;
            let kind = GroupVersionKind::try_from(object.types.clone().unwrap_or_default())
                .map_err(malformed)?;
            let (resource, traits) = pinned_kind(&client, &kind).await.map_err(transient)?;
            let api = match (traits.scope, object.namespace()) {
                (Scope::Cluster, _) => Api::<DynamicObject>::all_with(client.clone(), &resource),
                (_, namespace) => {
                    let namespace = namespace.as_deref().unwrap_or("default");
                    Api::namespaced_with(client.clone(), namespace, &resource)
                }
            };
            let (name, as_manager) = (object.name_any(), PatchParams::apply(manager).force());
            match api.patch(&name, &as_manager, &Patch::Apply(&object)).await {
                Err(kube::Error::Api(status)) if matches!(status.code, 400 | 422) => {
                    let message = format!("{} {name}: {}", kind.kind, status.message);
                    return Err(Error::refused(message).with_cause(kube::Error::Api(status)));
                }
                patched => drop(patched.map_err(transient)?),
            }
        }
        Ok(())
    }
}

fn malformed(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::invalid(format!("A manifest is malformed: {cause}")).with_cause(cause)
}
