//! The resources that describe the running image, and its install.

use serde_json::json;

use super::{Item, item};
use crate::proto::node::ImageFactorySchematicSpec;
use crate::proto::resources::extension_status_spec::Metadata;
use crate::proto::resources::{ExtensionStatusSpec, SecurityStateSpec, VersionSpec};
use crate::state::State;

const FLAVOR: &str = "Image Factory";

/// The factory adds its own entry last.
pub(super) fn extensions(state: &State) -> Vec<Item> {
    let Some(image) = &state.boot.customization else { return Vec::new() };
    let official = image.extensions.iter().map(|name| Metadata {
        name: (*name).into(),
        version: state.boot.release.to_string(),
        author: "The lab".into(),
    });
    let schematic = Metadata {
        name: "schematic".into(),
        version: image.id.to_string(),
        author: format!("{FLAVOR} ({})", image.factory_url),
    };
    let describe = |(index, it): (usize, Metadata)| {
        let metadata = json!({"name": it.name, "version": it.version, "author": it.author});
        let yaml = json!({"image": format!("{index}.sqsh"), "metadata": metadata});
        item(&index.to_string(), &ExtensionStatusSpec { metadata: Some(it) }, yaml)
    };
    official.chain([schematic]).enumerate().map(describe).collect()
}

pub(super) fn schematic(state: &State) -> Vec<Item> {
    Vec::from_iter(state.boot.customization.as_ref().map(|image| {
        let (schematic_id, apiurl) = (image.id.to_string(), image.factory_url.clone());
        let yaml = json!({"schematicId": schematic_id, "flavor": FLAVOR, "apiUrl": apiurl});
        let spec = ImageFactorySchematicSpec { schematic_id, flavor: FLAVOR.into(), apiurl };
        item("image-factory-schematic", &spec, yaml)
    }))
}

pub(super) fn unattended_install(state: &State) -> Vec<Item> {
    Vec::from_iter(state.boot.unattended_install.as_ref().map(|spec| {
        let phase = spec.phase().as_str_name().to_lowercase().replace('_', "-");
        let yaml = json!({"image": spec.image, "phase": phase, "error": spec.error});
        item("unattended-install", spec, yaml)
    }))
}

pub(super) fn version(state: &State) -> Vec<Item> {
    let version = state.boot.release.to_string();
    let yaml = json!({"version": version});
    vec![item("version", &VersionSpec { version }, yaml)]
}

/// No machine of the lab has Secure Boot.
pub(super) fn security(_: &State) -> Vec<Item> {
    vec![item("securitystate", &SecurityStateSpec::default(), json!({"secureBoot": false}))]
}
