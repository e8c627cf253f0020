//! Compares our schemas with those that the other providers print, argument by argument.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::support::upstream::Upstream;
use crate::support::{Cli, World, conformance_dir};

const KINDS: [(&str, &str); 3] = [
    ("resource_schemas", ""),
    ("data_source_schemas", "data."),
    ("ephemeral_resource_schemas", "ephemeral."),
];

fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

pub fn only_provider(mut printed: Value) -> Value {
    match printed.get_mut("provider_schemas").and_then(Value::as_object_mut) {
        Some(providers) => providers.values_mut().next().unwrap().take(),
        None => printed,
    }
}

/// The schema in `data/peers/RELEASE-schema.json`.
pub fn recorded(release: &str) -> Value {
    let path = conformance_dir().join(format!("data/peers/{release}-schema.json"));
    only_provider(serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap())
}

pub fn ours(upstream: Upstream) -> Value {
    let world = World::start();
    let project = world.project(Cli::Terraform, &format!("provider \"{}\" {{}}", upstream.name));
    let printed = project.run(&["providers", "schema", "-json"]).ok().stdout;
    only_provider(serde_json::from_str(&printed).unwrap())
}

/// The provider's block and each type's schema, by names such as `data.proxmox_node`.
fn types(provider: &Value) -> BTreeMap<String, &Value> {
    let named = KINDS.into_iter().flat_map(|(kind, prefix)| {
        entries(&provider[kind]).map(move |(name, schema)| (format!("{prefix}{name}"), schema))
    });
    named.chain([("provider".into(), &provider["provider"])]).collect()
}

/// Each argument and block by its path, with what HCL and state can see of it.
fn flatten(path: &str, block: &Value, found: &mut BTreeMap<String, Value>) {
    let mut add = |name: &str, mut own: Value, nesting: &Value, inner: &Value| {
        if !nesting.is_null() {
            own["type"] = nesting.clone();
        }
        found.insert(format!("{path}.{name}"), own);
        flatten(&format!("{path}.{name}"), inner, found);
    };
    for (name, attribute) in entries(&block["attributes"]) {
        let nested = &attribute["nested_type"];
        // Objects are compared by their attributes, however those are declared.
        match (&attribute["type"][0], &attribute["type"][1]) {
            (kind, fields) if kind == "object" => {
                add(name, attribute.clone(), &"single".into(), &as_block(fields, attribute))
            }
            (kind, element) if element[0] == "object" => {
                add(name, attribute.clone(), kind, &as_block(&element[1], attribute))
            }
            _ => add(name, attribute.clone(), &nested["nesting_mode"], nested),
        }
    }
    for (name, inner) in entries(&block["block_types"]) {
        let is_required = inner["min_items"].as_u64() > Some(0);
        let own = json!({
            "block": true, "required": is_required, "optional": !is_required,
            "max_items": inner["max_items"],
        });
        add(name, own, &inner["nesting_mode"], &inner["block"]);
    }
}

fn as_block(fields: &Value, parent: &Value) -> Value {
    let is_settable = is_settable(parent);
    let attribute = |ty| json!({ "type": ty, "optional": is_settable, "computed": !is_settable });
    let attributes = entries(fields).map(|(name, ty)| (name.clone(), attribute(ty)));
    json!({ "attributes": Value::from_iter(attributes) })
}

fn is_settable(attribute: &Value) -> bool {
    attribute["optional"] == true || attribute["required"] == true
}

/// How ours could break HCL or state that is good for theirs, or show as a change.
fn compare(theirs: &Value, ours: &Value) -> impl Iterator<Item = &'static str> {
    let differs = |key: &str| (theirs[key] == true) != (ours[key] == true);
    let limit = |attribute: &Value| attribute["max_items"].as_u64().unwrap_or(u64::MAX);
    [
        ("type", theirs["type"] != ours["type"]),
        ("block", differs("block")),
        ("read-only", is_settable(theirs) && !is_settable(ours)),
        ("required", differs("required") && ours["required"] == true),
        ("not computed", differs("computed") && theirs["computed"] == true),
        ("fewer blocks", limit(ours) < limit(theirs)),
        ("sensitive", differs("sensitive") && ours["sensitive"] == true),
        ("not sensitive", differs("sensitive") && theirs["sensitive"] == true),
        ("write-only", differs("write_only")),
    ]
    .into_iter()
    .filter_map(|(difference, holds)| holds.then_some(difference))
}

/// Checks that the types of both providers differ exactly as `expected` says, in lines such as
/// `provider.otp: sensitive`. `claimed` is how many types that is, the provider's block included.
#[track_caller]
pub fn assert_differences(theirs: &Value, ours: &Value, claimed: usize, expected: &[&str]) {
    let (theirs, mut ours) = (types(theirs), types(ours));
    ours.retain(|name, _| theirs.contains_key(name));
    assert_eq!(ours.len(), claimed, "both have {:?}", ours.keys());

    let mut found = BTreeSet::new();
    for (name, our_schema) in ours {
        let their_schema = theirs[&name];
        if their_schema["version"] != our_schema["version"] {
            found.insert(format!("{name}: version"));
        }
        let [theirs, ours] = [their_schema, our_schema].map(|schema| {
            let mut attributes = BTreeMap::new();
            flatten(&name, &schema["block"], &mut attributes);
            attributes
        });
        for (path, attribute) in &theirs {
            let mut differences = match ours.get(path) {
                Some(ours) => compare(attribute, ours).collect(),
                None => vec!["missing"],
            };
            // The legacy SDK declares every `id` as optional, and refuses one that is set.
            if *path == format!("{name}.id") && attribute["computed"] == true {
                differences.retain(|difference| *difference != "read-only");
            }
            found.extend(differences.iter().map(|difference| format!("{path}: {difference}")));
        }
        for (path, attribute) in ours.iter().filter(|(path, _)| !theirs.contains_key(*path)) {
            let parent = path.rsplit_once('.').unwrap().0;
            let is_reachable = parent == name || theirs.contains_key(parent);
            if is_reachable && attribute["required"] == true {
                found.insert(format!("{path}: required"));
            }
        }
    }
    let expected = BTreeSet::from_iter(expected.iter().map(|line| line.to_string()));
    let (new, gone) = (&found - &expected, &expected - &found);
    assert!(new.is_empty() && gone.is_empty(), "not expected: {new:#?}\nnot found: {gone:#?}");
}
