//! COSI Get, List and Watch.

mod cluster;
mod network;
pub(super) mod watch;

use tonic::Status;

use super::call::{ADMIN, Caller, not_authorized, not_simulated, unknown};
use crate::Node;
use crate::proto::cosi::resource::{
    GetRequest, GetResponse, ListRequest, ListResponse, Metadata, Resource, Spec,
};
use crate::resources::{Item, KINDS, Kind, OnDemand, Source, definitions, kinds_of, record};
use crate::state::{State, Versions};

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

/// `None` for a kind in another namespace than its own, where there is nothing.
fn find_kind(
    node: &Node,
    caller: &Caller,
    namespace: &str,
    name: &str,
) -> Result<Option<&'static Kind>, Status> {
    let unsupported =
        |what, name| Status::permission_denied(format!("{what} {name:?} is not supported"));
    let release = node.read(|state| state.boot.release);
    let kind = kinds_of(release).find(|kind| kind.name.eq_ignore_ascii_case(name));
    let kind = kind.ok_or_else(|| unsupported("resource type", name))?;
    if kind.sensitive && !caller.has_role(ADMIN) {
        return Err(not_authorized());
    }
    if !KINDS.iter().any(|kind| kind.namespace == namespace) {
        return Err(unsupported("namespace", namespace));
    }
    Ok(Some(kind).filter(|kind| kind.name == name && kind.namespace == namespace))
}

fn read(
    node: &Node,
    caller: &Caller,
    namespace: &str,
    name: &str,
) -> Result<Vec<Resource>, Status> {
    let Some(kind) = find_kind(node, caller, namespace, name)? else { return Ok(Vec::new()) };
    match kind.source {
        Source::Own(items) => node.update(|state| publish_all(items(state), state, kind)),
        Source::OnDemand(which) => {
            let items = match which {
                OnDemand::Definitions => definitions(node.read(|state| state.boot.release)),
                OnDemand::AddressStatuses => network::address_statuses(node),
                OnDemand::NodeAddresses => network::node_addresses(node),
                OnDemand::Members => cluster::members(node),
                OnDemand::Manifests => cluster::rendered_manifests(node),
            };
            node.update(|state| publish_all(items, state, kind))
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
