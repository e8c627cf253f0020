//! Routes, parameters and property strings, and the checks that the server makes before any handler runs.

#[cfg(test)]
mod conformance;
mod formats;
mod props;
mod tables;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::Version;
use crate::error::{ApiError, Result};
pub(crate) use formats::{hotplug_features, regex, split_list};
pub(crate) use props::{format_size, parse_size};
pub(crate) use tables::family;
use tables::{Field, Table, Type};

/// Names with their values, as text: parameters, a configuration, or the parts of a property string.
pub(crate) type Map = BTreeMap<String, String>;

/// Parameters as they arrived.
pub(crate) type RawParams = BTreeMap<String, Value>;

pub(crate) struct Schema {
    tables: BTreeMap<&'static str, Table>,
}

/// A request that has passed the schema.
pub(crate) struct Checked {
    /// As in `routes.txt`.
    pub route: &'static str,
    pub params: Map,
    /// Where a privilege is needed, and those that will do.
    pub allow: Option<(String, Vec<&'static str>)>,
}

impl Schema {
    pub fn of(version: Version) -> &'static Self {
        static V8: LazyLock<Schema> =
            LazyLock::new(|| Schema { tables: tables::read(Version::V8) });
        static V9: LazyLock<Schema> =
            LazyLock::new(|| Schema { tables: tables::read(Version::V9) });
        if version == Version::V8 { &V8 } else { &V9 }
    }

    /// Each route's name, method and full path.
    fn routes(&self) -> impl Iterator<Item = (&'static str, &'static str, String)> {
        self.tables.keys().filter_map(|&name| {
            let (method, path) = name.split_once(' ')?;
            let path = path.replace("$VM", "/nodes/{node}/qemu/{vmid}");
            Some((name, method, path.replace("$STORAGE", "/nodes/{node}/storage/{storage}")))
        })
    }

    pub fn check(&self, method: &str, path: &str, mut raw: RawParams) -> Result<Checked> {
        let path = percent_decode_str(path).decode_utf8_lossy();
        let (route, in_path) = self
            .routes()
            .filter(|(_, wanted, _)| *wanted == method)
            .find_map(|(name, _, template)| Some((name, match_path(&template, &path)?)))
            .ok_or_else(|| {
                ApiError::new(501, format!("Method '{method} {path}' not implemented"))
            })?;
        for (name, value) in in_path {
            if raw.get(&name).and_then(scalar).is_some_and(|other| other != value) {
                let problem =
                    "duplicate parameter (already defined in URI) with conflicting values!";
                return Err(ApiError::parameter(&name, problem));
            }
            raw.insert(name, value.into());
        }

        let table = &self.tables[route];
        let (mut params, mut wrong_shape) = (Map::new(), Map::new());
        for (name, value) in raw.into_iter().filter(|(_, value)| !value.is_null()) {
            if let Some(text) = scalar(&value) {
                params.insert(name, text);
            } else {
                let wanted = table.fields.get(&name).map_or(Type::Text, |field| field.kind).name();
                let got = if value.is_array() { "ARRAY" } else { "HASH" };
                wrong_shape.insert(name, format!("type check ('{wanted}') failed - got {got}"));
            }
        }
        let mut errors = self.check_all(table, "", &params);
        errors.extend(wrong_shape);
        if !errors.is_empty() {
            return Err(ApiError::parameters(errors));
        }
        let allow = table.allow.clone().map(|(path, privileges)| {
            let fill = |path: String, (name, value): (&String, &String)| {
                path.replace(&format!("{{{name}}}"), value)
            };
            (params.iter().fold(path.to_owned(), fill), privileges)
        });
        Ok(Checked { route, params, allow })
    }

    pub fn is_config_key(&self, key: &str) -> bool {
        self.tables["config"].fields.contains_key(key)
    }

    /// Integers and booleans are read back as JSON numbers. All else is a string, `cpulimit` and `memory` too.
    pub fn config_json(&self, key: &str, value: &str) -> Value {
        let field = self.tables["config"].fields.get(key);
        match value.parse::<i64>() {
            Ok(number) if field.is_some_and(|f| matches!(f.kind, Type::Int | Type::Bool)) => {
                number.into()
            }
            _ => value.into(),
        }
    }

    fn check_all(&self, table: &Table, prefix: &str, values: &Map) -> Map {
        let mut errors = Map::new();
        for (name, field) in &table.fields {
            if field.required && !values.contains_key(name) {
                let problem = "property is missing and it is not optional";
                errors.insert(format!("{prefix}{name}"), problem.into());
            }
        }
        for (name, value) in values {
            let path = format!("{prefix}{name}");
            let Some(field) = table.fields.get(name) else {
                let problem = "property is not defined in schema and the schema does not allow additional properties";
                errors.insert(path, problem.into());
                continue;
            };
            if let Some(needed) = field.needs.filter(|needed| !values.contains_key(*needed)) {
                let problem = format!("missing property required by '{path}'");
                errors.insert(format!("{prefix}{needed}"), problem);
            }
            if let Err(problem) = self.check_value(field, &path, value) {
                errors.insert(path, problem);
            }
        }
        errors
    }

    fn check_value(&self, field: &Field, path: &str, value: &str) -> Result<(), String> {
        if !field.kind.admits(value) {
            return Err(format!("type check ('{}') failed - got '{value}'", field.kind.name()));
        }
        match (field.props, field.format) {
            (Some(table), _) => self.parse_with(table, path, value).map(drop),
            (_, Some(format)) => formats::check(self, format, value),
            _ => Ok(()),
        }
        .map_err(|problem| format!("invalid format - {problem}\n"))?;
        if !field.matches_pattern(value) {
            return Err("value does not match the regex pattern".into());
        }
        if let Some(max) = field.max_length.filter(|&max| value.chars().count() > max) {
            return Err(format!("value may only be {max} characters long"));
        }
        if let Ok(number) = value.parse::<f64>() {
            if let Some(max) = field.maximum.filter(|&max| number > max) {
                return Err(format!("value must have a maximum value of {max}"));
            }
            if let Some(min) = field.minimum.filter(|&min| number < min) {
                return Err(format!("value must have a minimum value of {min}"));
            }
        }
        if !field.choices.is_empty() && !field.choices.iter().any(|choice| choice == value) {
            let choices = field.choices.join(", ");
            return Err(format!(
                "value '{value}' does not have a value in the enumeration '{choices}'"
            ));
        }
        Ok(())
    }
}

impl Type {
    fn name(self) -> &'static str {
        match self {
            Self::Bool => "boolean",
            Self::Int => "integer",
            Self::Num => "number",
            Self::Text => "string",
        }
    }

    fn admits(self, value: &str) -> bool {
        match self {
            Self::Bool => matches!(value, "0" | "1"),
            Self::Int => value.parse::<i128>().is_ok(),
            Self::Num => value.parse().is_ok_and(f64::is_finite),
            Self::Text => true,
        }
    }
}

pub(crate) fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        Value::Bool(flag) => Some(u8::from(*flag).to_string()),
        _ => None,
    }
}

fn match_path(template: &str, path: &str) -> Option<Map> {
    let mut segments = path.split('/').filter(|segment| !segment.is_empty());
    let mut values = Map::new();
    for wanted in template.split('/').skip(1) {
        let mut segment = segments.next()?.to_owned();
        match wanted.strip_prefix('{').and_then(|name| name.strip_suffix('}')) {
            Some(name) => {
                if name == "volume" {
                    segment.extend(segments.by_ref().flat_map(|more| ["/", more]));
                }
                values.insert(name.into(), segment);
            }
            None if wanted == segment => {}
            None => return None,
        }
    }
    segments.next().is_none().then_some(values)
}
