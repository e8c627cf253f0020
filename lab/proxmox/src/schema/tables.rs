//! Reads the parameter tables.
//!
//! `[name] other...` starts a table that includes earlier ones; a name with a method is a route.
//! Each further line is `names type flags...`, or `allow path privileges` for what a route demands (any one of them).
//!
//! - Names are separated by commas; `net[32]` stands for `net0` to `net31`.
//! - Types: `bool`, `text`, `int` and `num` (with `:min..max`), `enum:a|b`, `format:name`, `alias:key`,
//!   and `props` for a property string whose table is named after the key, or as in `props:ide`.
//! - Flags: `required`, `main` (its key may be left out), `max=length`, `needs=key`, `format=name`,
//!   `names=key` (an alias that also sets that key to its own name), `only=8`, `only=9`, and `~pattern`.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use regex::Regex;

use crate::Version;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Type {
    Bool,
    Int,
    Num,
    #[default]
    Text,
}

#[derive(Debug, Default)]
pub(crate) struct Field {
    pub kind: Type,
    pub required: bool,
    pub main: bool,
    pub minimum: Option<f64>,
    pub maximum: Option<f64>,
    pub max_length: Option<usize>,
    pub choices: Vec<String>,
    pub format: Option<&'static str>,
    pub props: Option<&'static str>,
    pub needs: Option<&'static str>,
    pub alias: Option<&'static str>,
    pub names: Option<&'static str>,
    pub pattern: Option<&'static str>,
    compiled: OnceLock<Regex>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Table {
    pub fields: BTreeMap<String, Arc<Field>>,
    /// A path with placeholders, and the privileges of which one is needed there.
    pub allow: Option<(&'static str, Vec<&'static str>)>,
}

impl Field {
    pub fn matches_pattern(&self, value: &str) -> bool {
        self.pattern.is_none_or(|pattern| {
            let compile = || Regex::new(&format!("^{pattern}$")).expect("a valid pattern");
            self.compiled.get_or_init(compile).is_match(value)
        })
    }

    fn read(name: &'static str, words: &[&'static str]) -> Self {
        let mut field = Self::default();
        for word in words {
            if let Some(pattern) = word.strip_prefix('~') {
                field.pattern = Some(pattern);
                continue;
            }
            match word.split_once([':', '=']).unwrap_or((word, "")) {
                ("text" | "only", _) => {}
                ("bool", _) => field.kind = Type::Bool,
                (kind @ ("int" | "num"), range) => {
                    field.kind = if kind == "int" { Type::Int } else { Type::Num };
                    let (low, high) = range.split_once("..").unwrap_or_default();
                    (field.minimum, field.maximum) = (low.parse().ok(), high.parse().ok());
                }
                ("enum", choices) => field.choices = choices.split('|').flat_map(expand).collect(),
                ("format", format) => field.format = Some(format),
                ("props", "") => field.props = Some(family(name.split('[').next().unwrap_or(name))),
                ("props", table) => field.props = Some(table),
                ("alias", key) => field.alias = Some(key),
                ("names", key) => field.names = Some(key),
                ("needs", key) => field.needs = Some(key),
                ("max", length) => field.max_length = length.parse().ok(),
                ("required", _) => field.required = true,
                ("main", _) => field.main = true,
                _ => panic!("unknown word {word} for {name}"),
            }
        }
        field
    }
}

/// A key without its number: `scsi` for `scsi3`.
pub(crate) fn family(key: &str) -> &str {
    key.trim_end_matches(|c: char| c.is_ascii_digit())
}

fn expand(name: &str) -> Vec<String> {
    match name.strip_suffix(']').and_then(|name| name.split_once('[')) {
        Some((stem, count)) => {
            (0..count.parse().expect("a count")).map(|n: u32| format!("{stem}{n}")).collect()
        }
        None => vec![name.into()],
    }
}

pub(super) fn read(version: Version) -> BTreeMap<&'static str, Table> {
    let other_version = if version == Version::V9 { "only=8" } else { "only=9" };
    let mut tables = BTreeMap::<_, Table>::new();
    let mut current = "";
    for line in include_str!("config.txt").lines().chain(include_str!("routes.txt").lines()) {
        if let Some((name, includes)) = line.strip_prefix('[').and_then(|l| l.split_once(']')) {
            let mut table = Table::default();
            for included in includes.split_whitespace().map(|name| tables[name].clone()) {
                table.fields.extend(included.fields);
                table.allow = included.allow.or(table.allow);
            }
            assert!(tables.insert(name, table).is_none(), "two tables are named {name}");
            current = name;
            continue;
        }
        let words: Vec<_> = line.split_whitespace().collect();
        if words.is_empty() || line.starts_with('#') || words.contains(&other_version) {
            continue;
        }
        let table = tables.get_mut(current).expect("a table has started");
        if words[0] == "allow" {
            table.allow = Some((words[1], words[2].split('|').collect()));
            continue;
        }
        for name in words[0].split(',') {
            let field = Arc::new(Field::read(name, &words[1..]));
            table.fields.extend(expand(name).into_iter().map(|name| (name, field.clone())));
        }
    }
    tables
}

impl Type {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Bool => "boolean",
            Self::Int => "integer",
            Self::Num => "number",
            Self::Text => "string",
        }
    }

    pub(super) fn admits(self, value: &str) -> bool {
        match self {
            Self::Bool => matches!(value, "0" | "1"),
            Self::Int => value.parse::<i128>().is_ok(),
            Self::Num => value.parse().is_ok_and(f64::is_finite),
            Self::Text => true,
        }
    }
}
