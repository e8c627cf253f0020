//! COSI Get and List.

mod cluster;
mod control_plane;
mod kinds;
mod network;
mod status;

use std::collections::HashMap;
use std::time::SystemTime;

use serde_json::Value;
use tonic::Status;

use super::dispatch::{ADMIN, not_authorized};
use super::{Caller, not_simulated, unknown};

use crate::Node;
use crate::proto::cosi::resource::{
    GetRequest, GetResponse, ListRequest, ListResponse, Metadata, Resource, Spec,
};
use crate::state::State;
use kinds::{Item, KINDS, Kind, Source};
pub(super) use status::machine_status_spec;

/// What each resource said when it was last looked at, by type and ID.
pub(crate) type Versions = HashMap<(&'static str, String), Version>;

pub(crate) struct Version {
    number: u64,
    spec: Value,
    created: SystemTime,
    updated: SystemTime,
}

pub(super) fn get(
    node: &Node,
    caller: &Caller,
    request: &GetRequest,
) -> Result<GetResponse, Status> {
    let GetRequest { namespace, r#type, id, .. } = request;
    let has_id = |resource: &Resource| resource.metadata.as_ref().is_some_and(|it| it.id == *id);
    match read(node, caller, namespace, r#type)?.into_iter().find(has_id) {
        Some(resource) => Ok(GetResponse { resource: Some(resource) }),
        None => Err(Status::not_found(format!(
            "resource {type}({namespace}/{id}@undefined) doesn't exist"
        ))),
    }
}

pub(super) fn list(
    node: &Node,
    caller: &Caller,
    request: &ListRequest,
) -> Result<Vec<ListResponse>, Status> {
    if let Some(options) = &request.options
        && !(options.label_query.is_empty() && options.id_query.is_empty())
    {
        return Err(not_simulated("queries by label or ID"));
    }
    let resources = read(node, caller, &request.namespace, &request.r#type)?;
    Ok(resources.into_iter().map(|resource| ListResponse { resource: Some(resource) }).collect())
}

fn read(
    node: &Node,
    caller: &Caller,
    namespace: &str,
    name: &str,
) -> Result<Vec<Resource>, Status> {
    let unsupported =
        |what, name| Status::permission_denied(format!("{what} {name:?} is not supported"));
    let kind = KINDS.iter().find(|kind| kind.name.eq_ignore_ascii_case(name));
    let kind = kind.ok_or_else(|| unsupported("resource type", name))?;
    if kind.sensitive && !caller.has_role(ADMIN) {
        return Err(not_authorized());
    }
    if !KINDS.iter().any(|kind| kind.namespace == namespace) {
        return Err(unsupported("namespace", namespace));
    }
    if kind.name != name || kind.namespace != namespace {
        return Ok(Vec::new());
    }
    match kind.source {
        Source::Own(items) => node.update(|state| publish_all(items(state), state, kind)),
        Source::OnDemand(items) => {
            let items = items(node);
            node.update(|state| publish_all(items, state, kind))
        }
    }
}

/// Looks at the resources now, so that their versions and times do not depend on when a client does.
pub(crate) fn record_versions(state: &mut State) {
    for kind in &KINDS {
        if let Source::Own(items) = kind.source {
            record(&items(state), &mut state.boot.resource_versions, kind);
        }
    }
}

/// A resource that goes and comes back starts again at 1.
fn record(items: &[Item], versions: &mut Versions, kind: &Kind) {
    versions.retain(|(name, id), _| *name != kind.name || items.iter().any(|item| item.id == *id));
    let now = slipway_lab_clock::now();
    for Item { id, yaml, .. } in items {
        let unseen = Version { number: 0, spec: Value::Null, created: now, updated: now };
        let version = versions.entry((kind.name, id.clone())).or_insert(unseen);
        if version.spec != *yaml {
            *version = Version {
                number: version.number + 1,
                spec: yaml.clone(),
                updated: now,
                ..*version
            };
        }
    }
}

fn publish_all(
    mut items: Vec<Item>,
    state: &mut State,
    kind: &Kind,
) -> Result<Vec<Resource>, Status> {
    items.sort_by(|a, b| a.id.cmp(&b.id));
    record(&items, &mut state.boot.resource_versions, kind);
    items.into_iter().map(|item| publish(&state.boot.resource_versions, kind, item)).collect()
}

fn publish(versions: &Versions, kind: &Kind, item: Item) -> Result<Resource, Status> {
    let yaml = serde_saphyr::to_string(&item.yaml).map_err(unknown)?;
    let version = &versions[&(kind.name, item.id.clone())];
    // Tells talosctl that the YAML is a string which holds the config, and not the config itself.
    let annotations = item.yaml.is_string().then(|| ("talos.dev/yaml-spec".into(), "1".into()));
    let metadata = Metadata {
        namespace: kind.namespace.into(),
        r#type: kind.name.into(),
        id: item.id,
        version: version.number.to_string(),
        owner: String::new(),
        annotations: annotations.into_iter().collect(),
        phase: "running".into(),
        created: Some(version.created.into()),
        updated: Some(version.updated.into()),
    };
    Ok(Resource {
        metadata: Some(metadata),
        spec: Some(Spec { proto_spec: item.proto, yaml_spec: yaml }),
    })
}
