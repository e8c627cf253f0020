//! Seeded patches, drawn from the schema. Names come from small pools, so that patches collide.
//!
//! They stay within Talos 1.12.6, and clear of the differences that `docs/talos-config.md` lists.

use std::hash::{DefaultHasher, Hash, Hasher};

use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::{
    Contract, MachineConfig,
    schema::{self, Field, SCHEMA, Scalar, Type},
    value::{Map, Value},
    yaml,
};

/// Fields and words that came after 1.12.6 within a kind or type that it has.
const TOO_NEW: [&str; 5] = ["swapi", "strictCgroupClassOrdering", "virtiofs", "btrfs", "external"];
const KEYS: [&str; 9] =
    ["a", "b", "eth2", "eth10", "a.b/c", "a_b", "A", "*", "registry.example:5000"];
const NAMES: [&str; 3] = ["one", "two", "PodSecurity"];
const BARE_TEXTS: [&str; 14] = [
    "word",
    "1.10",
    "010",
    "0o644",
    "0x1F",
    "on",
    "No",
    "true",
    "1e3",
    "1_000",
    "12:30",
    "2001-01-01",
    "-x",
    "a:b#c",
];
const TEXTS: [&str; 24] = [
    "",
    "null",
    "~",
    "a: b",
    "a #b",
    "- a",
    "*a",
    "it's",
    " lead",
    "trail ",
    "\"q\" \\",
    "{a}",
    "---",
    "<<",
    "a\tb",
    "ü 世界",
    "😀",
    "\u{1b}[0m",
    "one\ntwo",
    "one\n  two\n",
    "keep\n\n",
    "a \nb",
    "a\r\nb",
    "x\n\ty\n",
];

pub struct Arbitrary {
    rng: StdRng,
    /// Picks the fields that this series of patches keeps coming back to; `None` sets every field.
    focus: Option<u64>,
    /// The chance that a value does not suit its field.
    slips: f64,
    /// talosctl fails on a second `diskSelector.size`.
    has_matched_size: bool,
}

impl Arbitrary {
    pub fn new(seed: u64) -> Self {
        Self {
            rng: StdRng::seed_from_u64(seed),
            focus: Some(seed),
            slips: 0.003,
            has_matched_size: false,
        }
    }

    pub fn exhaustive(seed: u64) -> Self {
        Self { focus: None, slips: 0.0, ..Self::new(seed) }
    }

    pub fn kinds() -> Vec<&'static str> {
        SCHEMA
            .kinds
            .iter()
            .filter(|(_, kind)| kind.since <= Contract::V1_12)
            .map(|(name, _)| *name)
            .collect()
    }

    /// A patch for `config`. talosctl takes JSON6902 only while a config has one document.
    pub fn patch(&mut self, config: &MachineConfig, with_documents: bool) -> String {
        match self.rng.random_range(0..10) {
            0 | 1 => self.delete(config),
            2..5 if !with_documents => self.operations(config),
            2..7 if with_documents => {
                let kinds: Vec<_> =
                    Self::kinds().into_iter().filter(|kind| self.in_focus(kind, 6)).collect();
                let kinds: Vec<_> = kinds.choose_multiple(&mut self.rng, 3).collect();
                kinds
                    .into_iter()
                    .map(|kind| self.document(kind, None))
                    .collect::<Vec<_>>()
                    .join("---\n")
            }
            _ => self.main(),
        }
    }

    pub fn main(&mut self) -> String {
        let [machine, cluster] = ["Machine", "Cluster"].map(|name| self.value(schema::named(name)));
        yaml::write(&Value::map([("machine", machine), ("cluster", cluster)]))
    }

    pub fn document(&mut self, kind: &str, name: Option<&str>) -> String {
        let Value::Map(mut body) = self.value(&SCHEMA.kinds[kind].ty) else { return String::new() };
        body.extend([("apiVersion".into(), "v1alpha1".into()), ("kind".into(), kind.into())]);
        if let Some((slot, name)) = body.get_mut("name").zip(name) {
            *slot = name.into();
        }
        yaml::write(&Value::Map(body))
    }

    fn in_focus(&self, name: &str, one_in: u64) -> bool {
        let mut hasher = DefaultHasher::new();
        (self.focus, name).hash(&mut hasher);
        self.focus.is_none() || hasher.finish().is_multiple_of(one_in)
    }

    fn pick(&mut self, pool: &[&'static str]) -> &'static str {
        pool.choose(&mut self.rng).unwrap()
    }

    fn bare(&mut self, pool: &[&'static str]) -> Value {
        Value::Bare(self.pick(pool).into())
    }

    fn count(&mut self) -> usize {
        self.rng.random_range(usize::from(self.focus.is_none())..=2)
    }

    fn value(&mut self, ty: &Type) -> Value {
        if self.rng.random_bool(self.slips) {
            return self.bare(&[
                "[[a]]",
                "{ nonsense: { a: 1 } }",
                "{ $patch: replace }",
                "{ a: 1, a: 2 }",
            ]);
        }
        match ty.inner() {
            Type::Scalar(scalar) => self.scalar(scalar),
            Type::List(item, _) => {
                Value::List((0..self.count()).map(|_| self.value(item)).collect())
            }
            Type::Map(item) => Value::Map(
                (0..self.count()).map(|_| (self.pick(&KEYS).into(), self.value(item))).collect(),
            ),
            Type::Record(fields) => Value::Map(
                fields.iter().filter_map(|field| self.field(field, fields.len())).collect(),
            ),
            _ => self.free(2),
        }
    }

    fn field(&mut self, field: &Field, siblings: usize) -> Option<(String, Value)> {
        let chosen = self.focus.is_none()
            || (self.in_focus(field.name, 1 + siblings as u64 / 6) && self.rng.random_bool(0.6));
        // Without one of these, talosctl writes a config that it cannot read back.
        let needed =
            matches!(field.name, "name" | "portSelector" | "protocol" | "keys" | "provider");
        let value = match (field.name, &field.ty) {
            _ if field.since > Contract::V1_12
                || TOO_NEW.contains(&field.name)
                || !(chosen || needed) =>
            {
                return None;
            }
            ("provider", _) => "luks2".into(),

            ("name" | "interface" | "mountPath", _) => self.pick(&NAMES).into(),
            ("deviceSelector", _) => Value::map([("driver", self.pick(&NAMES).into())]),
            _ if !needed && self.focus.is_some() && self.rng.random_bool(0.04) => Value::Null,
            (_, ty) => self.value(ty),
        };
        Some((field.name.into(), value))
    }

    /// Each key keeps to one sort of value, nearly always, or few merges would succeed.
    fn free(&mut self, depth: usize) -> Value {
        let mut map = Map::new();
        for _ in 0..=self.count() {
            let key =
                self.pick(&["whole", "real", "flag", "text", "list", "exemptions", "defaults"]);
            let value = match key {
                _ if self.rng.random_bool(self.slips * 10.0) => Value::List(vec![Value::Null]),
                "whole" => {
                    self.bare(&["0", "7", "-3", "0644", "0o17", "0xff", "1_000", "+5", "0b11"])
                }
                "real" => self.bare(&["1.10", "-.5", "1e-7", "2.5e+30", "1234567.5"]),
                "flag" => self.bare(&["true", "false", "True", "FALSE"]),
                "text" if self.rng.random() => self.bare(&["on", "yes", "1:30", "1.2.3", "0o8"]),
                "text" => self.pick(&TEXTS).into(),
                _ if depth == 0 => continue,
                "list" => Value::List((0..self.count()).map(|_| self.free(depth - 1)).collect()),
                _ => self.free(depth - 1),
            };
            map.insert(key.into(), value);
        }
        Value::Map(map)
    }

    fn scalar(&mut self, scalar: &Scalar) -> Value {
        if !matches!(scalar, Scalar::Url | Scalar::SizeMatch)
            && self.rng.random_bool(self.slips * 4.0)
        {
            return self.bare(&["nonsense", "'true'", "'1'", "70000", "10"]);
        }
        let pool: &[&str] = match scalar {
            Scalar::Text | Scalar::Arg | Scalar::Cel if self.rng.random() => {
                return self.pick(&TEXTS).into();
            }
            Scalar::Text | Scalar::Arg | Scalar::Cel => &BARE_TEXTS,
            Scalar::Manifest => {
                return self.pick(&["\n\nkind: A\n", "kind: B\nlist:\n  - 1\n", ""]).into();
            }
            Scalar::Bool => &["true", "false", "on", "Off", "yes", "N", "'on'", "TRUE"],
            Scalar::Int { .. } => &["0", "1", "2", "010", "0x10", "1_0", "2.0", "+3"],
            Scalar::Choice(words) => {
                let words: Vec<_> = words
                    .iter()
                    .copied()
                    .filter(|word| !word.is_empty() && !TOO_NEW.contains(word))
                    .collect();
                let word = self.pick(&words);
                return Value::Bare(if self.rng.random() {
                    word.to_uppercase()
                } else {
                    word.into()
                });
            }
            Scalar::Base64 => &["b25l", "dHdvIQ==", "''", "\"b25l\\ndHdv\\n\""],
            Scalar::Hex => &["02:00:5E:10:00:01", "02005e100002", "''"],
            Scalar::Mode => &["0o644", "0644", "420", "644", "0"],
            Scalar::Duration => &["90s", "1.5h", "2h45m", "1500ms", "100us", "0s", "-1m", "'0'"],
            Scalar::Url => &[
                "https://one.example:6443",
                "https://two.example/a/",
                "grpc://three.example?token=a",
                "udp://192.0.2.1:514",
                "'tcp://[2001:db8::1]:5044'",
            ],
            Scalar::Ip => &["192.0.2.1", "2001:DB8:0::1", "'::ffff:192.0.2.1'", "fe80::1%eth0"],
            Scalar::Cidr => &["192.0.2.7/24", "0.0.0.0/0", "2001:DB8:0:0::/64"],
            Scalar::Socket => &["192.0.2.1:51820", "'[2001:DB8::1]:1'"],
            Scalar::Ports => &["80", "0x50", "1000-2000", "53-53"],
            Scalar::RoutingTable => &["main", "100", "LOCAL", "unspec"],
            Scalar::FailOver => &["none", "1", "follow"],
            Scalar::Bytes => &["1GiB", "1.5 gb", "4096", "''"],
            Scalar::Share => &["1GiB", "20 MB", "50%", "12.5%"],
            Scalar::DiskSize => &["1GiB", "10GB", "1500 MB", "1234000", "999", "0", "2,000k"],
            Scalar::SizeMatch if std::mem::replace(&mut self.has_matched_size, true) => {
                return Value::Null;
            }
            Scalar::SizeMatch => &["'>= 1TB'", "' <2GiB '", "4GB"],
        };
        self.bare(pool)
    }

    /// Walks down what a document holds, and now and then off it. Gives the keys and the type reached.
    fn walk<'a>(
        &mut self,
        mut value: &'a Value,
        mut ty: &'a Type,
    ) -> (Vec<String>, &'a Value, &'a Type) {
        let mut keys: Vec<String> = Vec::new();
        loop {
            let mut choices: Vec<_> = value.entries().map(|(key, _)| key).collect();
            if self.rng.random_bool(0.2) {
                choices.extend(
                    ty.fields()
                        .iter()
                        .filter(|field| field.since <= Contract::V1_12)
                        .map(|field| field.name),
                );
                choices.extend(matches!(ty, Type::Map(_) | Type::Free).then_some("absent"));
            }
            let fixed = [
                "apiVersion",
                "kind",
                "name",
                "version",
                "crt",
                "key",
                "controlPlane",
                "portSelector",
                "protocol",
                "provider",
            ];
            choices.retain(|key| !fixed.contains(key) && !TOO_NEW.contains(key));
            let Some(&key) = choices
                .choose(&mut self.rng)
                .filter(|_| keys.len() < 2 || self.rng.random_bool(0.8))
            else {
                return (keys, value, ty);
            };
            keys.push(key.into());
            value = value.key(key);
            ty = match ty.inner() {
                Type::Map(inner) => inner,
                other => other.field(key).map_or(&Type::Free, |field| &field.ty),
            };
        }
    }

    fn delete(&mut self, config: &MachineConfig) -> String {
        let document = config.documents.choose(&mut self.rng).unwrap();
        let (mut keys, value, _) = self.walk(&document.body, document.id.ty().unwrap());
        if !document.id.is_main() && self.rng.random_bool(0.3) {
            keys.clear();
        }
        let directive = ("$patch", Value::from("delete"));
        let item = value.items().choose(&mut self.rng).filter(|_| !keys.is_empty());
        // talosctl cannot pick an item by bytes, a size or a URL, and crashes on the last.
        let mut patch = match item.and_then(|item| {
            item.entries().find(|(key, value)| {
                value.text().is_some() && !["crt", "size", "url", "endpoint"].contains(key)
            })
        }) {
            Some((key, value)) => Value::List(vec![Value::map([directive, (key, value.clone())])]),
            None => Value::map([directive]),
        };
        for key in keys.iter().rev() {
            patch = Value::map([(key, patch)]);
        }
        let header = document
            .body
            .entries()
            .filter(|(key, _)| matches!(*key, "apiVersion" | "kind" | "name"));
        yaml::write(&Value::Map(
            header.chain(patch.entries()).map(|(key, value)| (key.into(), value.clone())).collect(),
        ))
    }

    fn operations(&mut self, config: &MachineConfig) -> String {
        let (keys, value, mut ty) = self.walk(config.main(), schema::named("Main"));
        let is_placeholder = keys.get(1).is_some_and(|key| {
            ["registries", "extraManifests", "inlineManifests"].contains(&key.as_str())
        });
        if is_placeholder && config.main().key(&keys[0]).key(&keys[1]).is_null() {
            return self.main();
        }
        let mut path: String =
            keys.iter().map(|key| format!("/{}", key.replace('/', "~1"))).collect();
        if let (Type::List(item, _), false) = (ty, value.items().is_empty()) {
            (path, ty) = (format!("{path}/{}", self.pick(&["-", "0", "0", "-1", "9"])), item);
        }
        let verb = self.pick(&["add", "add", "replace", "remove"]);
        let value = self.value(ty);
        let patch = yaml::write(&Value::List(vec![Value::map([
            ("op", verb.into()),
            ("path", Value::Text(path)),
            ("value", value),
        ])]));
        // talosctl makes a timestamp of a date here; we keep the text.
        patch.replace("2001-01-01", "2001-01")
    }
}
