//! The state file, in Terraform's format 4.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value as Json, json};

use crate::folder::STATE_FILE;

/// Such as `proxmox_vm.node["cp1"]`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub resource: String,
    pub key: InstanceKey,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum InstanceKey {
    None,
    Index(u64),
    Name(String),
}

#[derive(Clone, Default)]
pub struct Instance {
    pub schema_version: i64,
    pub attributes: Json,
    pub private: Vec<u8>,
    pub is_tainted: bool,
    pub dependencies: BTreeSet<String>,
}

#[derive(Clone, Default)]
pub struct State {
    pub instances: BTreeMap<Address, Instance>,
    pub outputs: BTreeMap<String, Json>,
}

impl Address {
    pub fn parse(text: &str) -> Self {
        let (resource, key) = text.split_once('[').unwrap_or((text, "null]"));
        let key = serde_json::from_str(key.trim_end_matches(']')).expect("the key is a literal");
        Self { resource: resource.into(), key: InstanceKey::of(&key) }
    }

    pub fn is_data(&self) -> bool {
        self.resource.starts_with("data.")
    }

    pub fn type_name(&self) -> &str {
        self.resource.rsplit('.').nth(1).expect("an address has a type and a name")
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.key.to_json() {
            Some(key) => write!(f, "{}[{key}]", self.resource),
            None => f.write_str(&self.resource),
        }
    }
}

impl InstanceKey {
    fn of(json: &Json) -> Self {
        let name = json.as_str().map(|name| Self::Name(name.into()));
        name.or(json.as_u64().map(Self::Index)).unwrap_or(Self::None)
    }

    fn to_json(&self) -> Option<Json> {
        match self {
            Self::None => None,
            Self::Index(index) => Some(json!(index)),
            Self::Name(name) => Some(json!(name)),
        }
    }
}

impl State {
    pub fn load(folder: &Path) -> Self {
        let Ok(bytes) = fs::read(folder.join(STATE_FILE)) else { return Self::default() };
        let file: Json = serde_json::from_slice(&bytes).unwrap();
        let text = |json: &Json| json.as_str().unwrap_or_default().to_owned();
        let items = |json: &Json| json.as_array().cloned().unwrap_or_default();
        let mut state = Self::default();
        for resource in items(&file["resources"]) {
            let prefix = if resource["mode"] == "data" { "data." } else { "" };
            let name = format!("{prefix}{}.{}", text(&resource["type"]), text(&resource["name"]));
            for entry in items(&resource["instances"]) {
                let instance = Instance {
                    schema_version: entry["schema_version"].as_i64().unwrap(),
                    attributes: entry["attributes"].clone(),
                    private: BASE64_STANDARD.decode(text(&entry["private"])).unwrap(),
                    is_tainted: entry["status"] == "tainted",
                    dependencies: items(&entry["dependencies"]).iter().map(text).collect(),
                };
                let key = InstanceKey::of(&entry["index_key"]);
                state.instances.insert(Address { resource: name.clone(), key }, instance);
            }
        }
        let outputs = file["outputs"].as_object().into_iter().flatten();
        state.outputs = outputs.map(|(name, it)| (name.clone(), it["value"].clone())).collect();
        state
    }

    pub fn save(&self, folder: &Path) {
        let mut resources = BTreeMap::new();
        for (address, instance) in &self.instances {
            let mut entry = json!({
                "schema_version": instance.schema_version,
                "attributes": instance.attributes,
                "private": BASE64_STANDARD.encode(&instance.private),
                "dependencies": instance.dependencies,
            });
            if let Some(key) = address.key.to_json() {
                entry["index_key"] = key;
            }
            if instance.is_tainted {
                entry["status"] = json!("tainted");
            }
            let resource = resources.entry(&address.resource).or_insert_with(|| {
                json!({
                    "mode": if address.is_data() { "data" } else { "managed" },
                    "type": address.type_name(),
                    "name": address.resource.rsplit('.').next(),
                    "instances": [],
                })
            });
            resource["instances"].as_array_mut().unwrap().push(entry);
        }
        let outputs: Json =
            self.outputs.iter().map(|(name, it)| (name, json!({ "value": it }))).collect();
        let resources: Vec<_> = resources.into_values().collect();
        let file = json!({ "version": 4, "outputs": outputs, "resources": resources });
        fs::write(folder.join(STATE_FILE), format!("{file:#}")).unwrap();
    }
}
