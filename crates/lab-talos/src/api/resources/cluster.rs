//! The resources that describe a node's place in its network and its cluster.

use prost_types::value::Kind;
use prost_types::{ListValue, Struct};
use serde_json::{Map, Value, json};

use super::kinds::{Item, item};
use crate::proto::resources::member_spec::MachineType;
use crate::proto::resources::{
    AddressStatusSpec, ApiServerConfigSpec, ComponentConfigSpec, ManifestSpec, MemberSpec, NetIp,
    SingleManifest,
};
use crate::state::State;
use crate::static_pods::StaticPod;
use crate::{Node, manifests};

pub(super) fn addresses(node: &Node) -> Vec<Item> {
    let own = format!("{}/{}", node.address(), node.site.subnet.prefix_len());
    let addresses = [
        ("lo", "127.0.0.1/8", "inet4", "host"),
        ("lo", "::1/128", "inet6", "host"),
        ("eth0", &own, "inet4", "global"),
    ];
    let describe = |(link, address, family, scope): (&str, &str, &str, &str)| {
        let yaml = json!({"address": address, "linkName": link, "family": family, "scope": scope});
        item(&format!("{link}/{address}"), &AddressStatusSpec { link_name: link.into() }, yaml)
    };
    addresses.map(describe).into()
}

pub(super) fn members(node: &Node) -> Vec<Item> {
    node.discovered().iter().map(|found| found.read(member)).collect()
}

fn member(state: &State) -> Item {
    let (machine_type, type_name) = match &*state.boot.config.machine.r#type {
        "init" => (MachineType::TypeInit, "init"),
        "controlplane" => (MachineType::TypeControlPlane, "controlplane"),
        _ => (MachineType::TypeWorker, "worker"),
    };
    let address = state.hardware.address;
    let spec = MemberSpec {
        addresses: vec![NetIp { ip: address.octets().into() }],
        hostname: state.fqdn(),
        machine_type: machine_type.into(),
    };
    let yaml = json!({
        "addresses": [address],
        "hostname": spec.hostname,
        "machineType": type_name,
        "operatingSystem": format!("Talos ({})", state.boot.release),
    });
    item(&state.nodename(), &spec, yaml)
}

pub(super) fn static_pod_config(state: &State, pod: StaticPod) -> Vec<Item> {
    let config = &state.boot.config;
    Vec::from_iter(config.is_control_plane().then(|| {
        let (id, image, yaml) = (pod.name(), pod.image(config), pod.settings(config));
        match pod {
            StaticPod::ApiServer => item(id, &ApiServerConfigSpec { image }, yaml),
            _ => item(id, &ComponentConfigSpec { enabled: pod.is_enabled(config), image }, yaml),
        }
    }))
}

pub(super) fn rendered_manifests(state: &State) -> Vec<Item> {
    let config = &state.boot.config;
    let rendered = if config.is_control_plane() { manifests::all(config) } else { Vec::new() };
    let describe = |manifest: manifests::Manifest| {
        let objects = manifest.objects.iter().map(|object| object.as_object().map(to_struct));
        let spec =
            ManifestSpec { items: objects.map(|object| SingleManifest { object }).collect() };
        item(&manifest.id, &spec, manifest.objects.into())
    };
    rendered.into_iter().map(describe).collect()
}

fn to_struct(object: &Map<String, Value>) -> Struct {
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
