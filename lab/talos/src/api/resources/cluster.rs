//! The resources that describe a node's place in its cluster.

use serde_json::json;

use crate::node::Affiliate;
use crate::proto::resources::member_spec::MachineType;
use crate::proto::resources::{ManifestSpec, MemberSpec, NetIp, SingleManifest};
use crate::resources::{Item, item, to_struct};
use crate::{Node, manifests};

pub(super) fn members(node: &Node) -> Vec<Item> {
    node.discovered().iter().map(member).collect()
}

fn member(affiliate: &Affiliate) -> Item {
    let (machine_type, type_name) = match &*affiliate.config.machine.r#type {
        "init" => (MachineType::TypeInit, "init"),
        "controlplane" => (MachineType::TypeControlPlane, "controlplane"),
        _ => (MachineType::TypeWorker, "worker"),
    };
    let addresses = &affiliate.addresses;
    let spec = MemberSpec {
        addresses: addresses.iter().map(|it| NetIp { ip: it.octets().into() }).collect(),
        hostname: affiliate.hostname.clone(),
        machine_type: machine_type.into(),
    };
    let yaml = json!({
        "addresses": addresses,
        "hostname": spec.hostname,
        "machineType": type_name,
        "operatingSystem": format!("Talos ({})", affiliate.release),
    });
    item(&affiliate.nodename, &spec, yaml)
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
