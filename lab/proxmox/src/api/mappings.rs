//! Resource mappings.

use serde_json::{Value, json};

use crate::call::Call;
use crate::error::Result;
use crate::model::{PciMapping, pci_address, sha1};

fn devices(mapping: &PciMapping) -> Vec<String> {
    let entry = |(position, node): (usize, &String)| {
        let index = mapping.nodes[..position].iter().filter(|earlier| *earlier == node).count();
        format!("id=10de:2204,iommugroup={},node={node},path={}", index + 1, pci_address(index))
    };
    mapping.nodes.iter().enumerate().map(entry).collect()
}

/// Anyone may ask. A mapping on which the caller has no privilege is left out.
pub(super) fn list_pci(call: &Call) -> Result<Value> {
    call.refuse_unsimulated(&["check-node"])?;
    let all = call.cluster().pci_mappings.clone();
    let all: Vec<_> = all.iter().map(|(id, mapping)| (id, devices(mapping))).collect();
    let digest = sha1(&json!(all).to_string());
    let privileges = ["Mapping.Modify", "Mapping.Use", "Mapping.Audit"];
    Ok(all
        .iter()
        .filter(|(id, _)| call.require(&format!("/mapping/pci/{id}"), &privileges).is_ok())
        .map(|(id, map)| json!({ "id": id, "type": "pci", "map": map, "digest": digest }))
        .collect())
}
