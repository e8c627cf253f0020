//! The resources that describe a node's place in its cluster.

use prost_types::value::Kind;
use prost_types::{ListValue, Struct};
use serde_json::{Map, Value, json};

use super::kinds::{Item, item};
use crate::proto::resources::member_spec::MachineType;
use crate::proto::resources::{ManifestSpec, MemberSpec, NetIp, SingleManifest};
use crate::state::State;
use crate::{Node, manifests};

pub(super) fn members(node: &Node) -> Vec<Item> {
    node.discovered().iter().map(|found| found.read(member)).collect()
}

fn member(state: &State) -> Item {
    let (machine_type, type_name) = match &*state.boot.config.machine.r#type {
        "init" => (MachineType::TypeInit, "init"),
        "controlplane" => (MachineType::TypeControlPlane, "controlplane"),
        _ => (MachineType::TypeWorker, "worker"),
    };
    let addresses = state.known_addresses();
    let spec = MemberSpec {
        addresses: addresses.iter().map(|it| NetIp { ip: it.octets().into() }).collect(),
        hostname: state.fqdn(),
        machine_type: machine_type.into(),
    };
    let yaml = json!({
        "addresses": addresses,
        "hostname": spec.hostname,
        "machineType": type_name,
        "operatingSystem": format!("Talos ({})", state.boot.release),
    });
    item(&state.nodename(), &spec, yaml)
}

pub(super) fn rendered_manifests(node: &Node) -> Vec<Item> {
    let config = &node.config();
    let rendered = if config.is_control_plane() { manifests::all(config) } else { Vec::new() };
    let describe = |manifest: manifests::Manifest| {
        let objects = manifest.objects.iter().map(|object| object.as_object().map(to_struct));
        let spec =
            ManifestSpec { items: objects.map(|object| SingleManifest { object }).collect() };
        item(&manifest.id, &spec, manifest.objects.into())
    };
    rendered.into_iter().map(describe).collect()
}

pub(super) fn to_struct(object: &Map<String, Value>) -> Struct {
    Struct { fields: object.iter().map(|(key, value)| (key.clone(), to_proto(value))).collect() }
}

fn to_proto(value: &Value) -> prost_types::Value {
    let kind = match value {
        Value::Null => Kind::NullValue(0),
        Value::Bool(flag) => Kind::BoolValue(*flag),
        Value::Number(number) => Kind::NumberValue(number.as_f64().unwrap_or_default()),
        Value::String(text) => Kind::StringValue(text.clone()),
        Value::Array(items) => {
            Kind::ListValue(ListValue { values: items.iter().map(to_proto).collect() })
        }
        Value::Object(object) => Kind::StructValue(to_struct(object)),
    };
    prost_types::Value { kind: Some(kind) }
}
