use slipway_plugin::{Context, DataSource, Model, Result, Set, async_trait};

use super::look_up::look_up;
use crate::provider::Proxmox;

/// The storages of a node, in the order of their names.
#[derive(Model)]
pub(crate) struct Datastores {
    /// The node.
    node_name: String,
    /// Narrows the list.
    filters: Option<Filters>,
    /// The storages.
    #[tf(computed)]
    datastores: Option<Vec<Datastore>>,
}

#[derive(Model, Clone, Default)]
struct Filters {
    /// Only the storage of this name.
    id: Option<String>,
    /// Only enabled storages that allow one of these content types.
    content_types: Option<Set<String>>,
    /// Only storages that the node shares with this other one.
    target: Option<String>,
}

#[derive(Model)]
struct Datastore {
    /// The name.
    id: String,
    /// The node.
    node_name: String,
    /// Such as `dir` or `lvmthin`.
    r#type: String,
    /// The content types that it allows.
    content_types: Set<String>,
    /// Whether it can be reached.
    active: bool,
    /// Whether it is switched on.
    enabled: bool,
    /// Whether all nodes see the same content.
    shared: bool,
    /// Free bytes.
    space_available: u64,
    /// All bytes.
    space_total: u64,
    /// Used bytes.
    space_used: u64,
    /// The used share, from 0 to 1.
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
