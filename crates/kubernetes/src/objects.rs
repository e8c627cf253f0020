//! Listing objects of any kind.

use kube::api::{DynamicObject, GroupVersionKind, ListParams};
use kube::discovery::{Scope, pinned_kind};
use kube::error::DiscoveryError;
use kube::{Api, Client};
use serde_json::{Value, json};
use slipway_api::Result;

use crate::{Kubernetes, is_missing};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ObjectQuery {
    /// Such as `v1` or `apps/v1`.
    pub api_version: String,
    pub kind: String,
    /// Without it, all namespaces.
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub label_selector: Option<String>,
}

impl Kubernetes {
    /// `None` if the cluster does not serve the kind.
    pub async fn objects(&self, query: &ObjectQuery) -> Result<Option<Vec<Value>>> {
        // An API server that is starting may serve no custom kind yet, and must not be the one to say so.
        let ask = |client: Client| async move {
            crate::get_text(&client, "/readyz").await?;
            list(client, query).await
        };
        Ok(self.read(ask).await?.0)
    }
}

async fn list(client: Client, query: &ObjectQuery) -> kube::Result<Option<Vec<Value>>> {
    let (group, version) = query.api_version.split_once('/').unwrap_or(("", &query.api_version));
    let kind = GroupVersionKind::gvk(group, version, &query.kind);
    let (resource, capabilities) = match pinned_kind(&client, &kind).await {
        Err(kube::Error::Discovery(DiscoveryError::MissingKind(_))) => return Ok(None),
        Err(error) if is_missing(&error) => return Ok(None),
        found => found?,
    };
    let api = match query.namespace.as_ref().filter(|_| capabilities.scope == Scope::Namespaced) {
        Some(namespace) => Api::<DynamicObject>::namespaced_with(client, namespace, &resource),
        None => Api::all_with(client, &resource),
    };
    let options = ListParams {
        label_selector: query.label_selector.clone(),
        field_selector: query.name.as_ref().map(|name| format!("metadata.name={name}")),
        ..ListParams::default()
    };
    Ok(Some(api.list(&options).await?.iter().map(|object| json!(object)).collect()))
}
