use slipway_plugin::{Context, DataSource, Model, Result, Set, async_trait};

use super::look_up::look_up;
use crate::provider::Proxmox;

/// Lists the storages of a Proxmox node, sorted by name.
#[derive(Model)]
pub(crate) struct Datastores {
    /// The name of the node whose storages are listed.
    node_name: String,
    /// Conditions that a storage must meet to be listed. Without it, every storage is listed.
    filters: Option<Filters>,
    /// The storages that match `filters`.
    #[tf(computed)]
    datastores: Option<Vec<Datastore>>,
}

#[derive(Model, Clone, Default)]
struct Filters {
    /// Lists only the storage with this name.
    id: Option<String>,
    /// Lists only enabled storages that allow at least one of these content types, such as `iso` or
    /// `images`.
    content_types: Option<Set<String>>,
    /// The name of another node. Lists only storages that are shared with that node.
    target: Option<String>,
}

#[derive(Model)]
struct Datastore {
    /// The name of the storage.
    id: String,
    /// The name of the node that the storage was read from.
    node_name: String,
    /// The storage type, such as `dir` or `lvmthin`.
    r#type: String,
    /// The content types that the storage allows.
    content_types: Set<String>,
    /// Whether the node can reach the storage.
    active: bool,
    /// Whether the storage is enabled.
    enabled: bool,
    /// Whether the storage is shared, so that all nodes see the same content.
    shared: bool,
    /// The free space, in bytes.
    space_available: u64,
    /// The total size, in bytes.
    space_total: u64,
    /// The used space, in bytes.
    space_used: u64,
    /// The fraction of the space that is used, from 0 to 1.
    space_used_fraction: f64,
}

#[async_trait]
impl DataSource for Datastores {
    type Provider = Proxmox;

    async fn read(self, proxmox: &Proxmox, cx: &Context) -> Result<Self> {
        let (node, Filters { id, content_types, target }) =
            (&self.node_name, self.filters.clone().unwrap_or_default());
        let list = || proxmox.cluster.client.storages(node, target.as_deref());
        let mut storages = look_up(&format!("the storages of {node}"), cx, list).await?;
        storages.sort_by(|a, b| a.storage.cmp(&b.storage));

        let described = storages.into_iter().map(|storage| Datastore {
            node_name: node.clone(),
            content_types: Set(storage.content.split_terminator(',').map(String::from).collect()),
            active: storage.active,
            enabled: storage.enabled,
            shared: storage.shared,
            space_available: storage.avail,
            space_total: storage.total,
            space_used: storage.used,
            space_used_fraction: storage.used as f64 / storage.total.max(1) as f64,
            id: storage.storage,
            r#type: storage.kind,
        });
        let is_wanted = |store: &Datastore| {
            id.as_ref().is_none_or(|id| *id == store.id)
                && content_types.as_ref().filter(|kinds| !kinds.0.is_empty()).is_none_or(|kinds| {
                    store.enabled && kinds.0.iter().any(|kind| store.content_types.0.contains(kind))
                })
        };
        Ok(Self { datastores: Some(described.filter(is_wanted).collect()), ..self })
    }
}
