//! Our schema against the JSON schemas that Talos publishes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use super::support::conformance_dir;
use crate::{
    Contract,
    schema::{self, SCHEMA, Scalar, Type},
};

/// Where the published schemas say something other than Talos' code.
const RENAMED: [(&str, &str); 2] = [
    ("KubeSpanEndpoints", "KubeSpanEndpointsConfig"),
    ("UnattendedInstall", "UnattendedInstallConfig"),
];
const MISTYPED: [&str; 5] = [
    "RegistryTLSConfig.clientIdentity",
    "RoutingRuleConfig.action",
    ".cluster.acceptedCAs",
    ".machine.acceptedCAs",
    ".machine.logging.destinations[].endpoint",
];
const UNPUBLISHED: &str = "ImageVerificationConfig";

struct Comparison<'a> {
    release: Contract,
    definitions: &'a Json,
    /// By struct, the deprecated fields that nodes accept and the schema leaves out.
    deprecated: &'a Json,
    differences: BTreeSet<String>,
}

impl<'a> Comparison<'a> {
    fn resolve(&self, theirs: &'a Json) -> (&'a str, &'a Json) {
        match theirs["$ref"].as_str().and_then(|reference| reference.rsplit('/').next()) {
            Some(name) => (name, &self.definitions[name]),
            None => ("", theirs),
        }
    }

    fn compare(&mut self, ours: &Type, theirs: &'a Json, path: &str) {
        if MISTYPED.contains(&path) {
            return;
        }
        let (name, theirs) = self.resolve(theirs);
        let expected: &[&str] = match ours.inner() {
            Type::Scalar(Scalar::Bool) => &["boolean"],
            Type::Scalar(Scalar::Int { .. } | Scalar::Mode) => &["integer"],
            Type::Scalar(Scalar::DiskSize | Scalar::Ports) => &["integer", "string"],
            Type::Scalar(_) => &["string"],
            Type::List(..) => &["array"],
            _ => &["object"],
        };
        if theirs["type"].as_str().is_some_and(|found| !expected.contains(&found)) {
            self.differences.insert(format!("{path}: not of type {}", theirs["type"]));
            return;
        }
        match ours.inner() {
            Type::Scalar(Scalar::Choice(words)) => {
                let listed =
                    theirs["enum"].as_array().into_iter().flatten().filter_map(Json::as_str);
                let missing =
                    listed.filter(|word| !words.iter().any(|ours| ours.eq_ignore_ascii_case(word)));
                self.differences
                    .extend(missing.map(|word| format!("{path}: lacks the word {word}")));
            }
            Type::List(item, _) => self.compare(item, &theirs["items"], &format!("{path}[]")),
            Type::Map(value) => {
                self.compare(value, &theirs["patternProperties"][".*"], &format!("{path}.*"))
            }
            Type::Record(_) if theirs["properties"].is_object() => {
                self.record(ours, name, theirs, path)
            }
            _ => {}
        }
    }

    fn record(&mut self, ours: &Type, name: &str, theirs: &'a Json, path: &str) {
        let deprecated =
            self.deprecated[name.strip_prefix("v1alpha1.").unwrap_or_default()].as_array();
        let mut fields: BTreeMap<_, _> = deprecated
            .into_iter()
            .flatten()
            .map(|key| (key.as_str().unwrap(), &Json::Null))
            .collect();
        fields.extend(
            theirs["properties"]
                .as_object()
                .unwrap()
                .iter()
                .map(|(key, field)| (key.as_str(), field)),
        );
        for (key, theirs) in &fields {
            match ours.field(key).filter(|field| field.since <= self.release) {
                Some(field) => self.compare(&field.ty, theirs, &format!("{path}.{key}")),
                None => _ = self.differences.insert(format!("{path}.{key}: we lack it")),
            }
        }
        // We do not record which fields came with 1.12 or before.
        let extra = ours
            .fields()
            .iter()
            .filter(|field| field.since <= self.release && self.release >= Contract::V1_12);
        let extra = extra.filter(|field| !fields.contains_key(field.name));
        self.differences.extend(extra.map(|field| format!("{path}.{}: they lack it", field.name)));
    }
}

mod conformance {
    use super::*;

    #[test]
    #[ignore = "needs CONFORMANCE_DIR"]
    fn fields_types_and_kinds_match_the_published_schemas() {
        let dir = conformance_dir();
        let read = |name: &str| -> Json {
            serde_json::from_slice(&std::fs::read(dir.join("schemas").join(name)).unwrap()).unwrap()
        };
        let deprecated = read("accepted-but-not-in-schema.json");
        assert_eq!(deprecated.as_object().unwrap().len(), 4);
        let mut differences = Vec::new();
        for (tag, deprecated) in deprecated.as_object().unwrap() {
            let (published, release) =
                (read(&format!("config-{tag}.schema.json")), tag.parse().unwrap());
            let mut comparison = Comparison {
                release,
                definitions: &published["$defs"],
                deprecated,
                differences: BTreeSet::new(),
            };
            let mut kinds = BTreeSet::new();
            for document in published["oneOf"].as_array().unwrap() {
                match comparison.resolve(document).1["properties"]["kind"]["enum"][0].as_str() {
                    None => comparison.compare(schema::named("Main"), document, ""),
                    Some(kind) => {
                        let kind = RENAMED
                            .iter()
                            .find(|(theirs, _)| *theirs == kind)
                            .map_or(kind, |(_, ours)| ours);
                        comparison.compare(&SCHEMA.kinds[kind].ty, document, kind);
                        kinds.insert(kind);
                    }
                }
            }
            let ours = SCHEMA
                .kinds
                .iter()
                .filter(|(name, kind)| kind.since <= release && **name != UNPUBLISHED);
            assert_eq!(ours.map(|(name, _)| *name).collect::<BTreeSet<_>>(), kinds, "{tag}");
            differences.extend(
                comparison.differences.iter().map(|difference| format!("{tag} {difference}")),
            );
        }
        // This field came after the release candidate.
        assert_eq!(differences, ["v1.14.0-rc.1 BondConfig.primary: they lack it"]);
    }
}
