//! Checks values, and reads and writes property strings such as `virtio=BC:24:11:00:00:01,bridge=vmbr0`.

use super::tables::{Field, Table, Type};
use super::{Map, Schema, cpu, family, formats};

impl Schema {
    /// The parts of a config value that has already passed the schema.
    pub fn props(&self, key: &str, text: &str) -> Map {
        self.parse_with(family(key), key, text).unwrap_or_default()
    }

    /// Whether the text would do as the key's value.
    pub fn check_props(&self, key: &str, text: &str) -> Result<(), String> {
        let parsed = self.parse_with(family(key), key, text);
        parsed.map(drop).map_err(|problem| problem.replace(&format!("\n{key}."), "\n"))
    }

    pub(super) fn parse_with(&self, table: &str, path: &str, text: &str) -> Result<Map, String> {
        let table = &self.tables[table];
        let mut props = Map::new();
        for part in text.split(',').filter(|part| !part.trim().is_empty()) {
            let (mut key, value) = match part.split_once('=') {
                Some(("", _) | (_, "")) => {
                    return Err("missing key in comma-separated list property".into());
                }
                Some(pair) => pair,
                None => match table.fields.iter().find(|(_, field)| field.main) {
                    Some((key, _)) => (key.as_str(), part),
                    None => {
                        return Err(
                            "value without key, but schema does not define a default key".into()
                        );
                    }
                },
            };
            if props.contains_key(key) {
                return Err(format!("duplicate key in comma-separated list property: {key}"));
            }
            if let Some(field) = table.fields.get(key)
                && let Some(target) = field.alias
            {
                if let Some(named) = field.names
                    && props.insert(named.into(), key.into()).is_some()
                {
                    return Err(format!("key alias '{named}' is already defined"));
                }
                if props.contains_key(target) {
                    return Err(format!("key '{target}' is already defined (via alias)"));
                }
                key = target;
            }
            let is_bool = table.fields.get(key).is_some_and(|field| field.kind == Type::Bool);
            let value = match value.to_lowercase().as_str() {
                "on" | "yes" | "true" if is_bool => "1",
                "off" | "no" | "false" if is_bool => "0",
                _ => value,
            };
            props.insert(key.into(), value.into());
        }
        let errors = self.check_all(table, &format!("{path}."), &props);
        if errors.is_empty() {
            return Ok(props);
        }
        let lines: String = errors.iter().map(|(key, why)| format!("\n{key}: {why}")).collect();
        Err(format!("format error{lines}"))
    }

    pub(super) fn check_all(&self, table: &Table, prefix: &str, values: &Map) -> Map {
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
            (Some("cpu"), _) => self.parse_with("cpu", path, value).and_then(|it| cpu::check(&it)),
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

    /// The server's own spelling: the main value, then the rest in order of name.
    pub fn print(&self, key: &str, props: &Map) -> String {
        let mut rest = props.clone();
        let main = self.tables[family(key)].fields.iter().find(|(_, field)| field.main);
        let mut first = main.and_then(|(name, _)| rest.remove(name));
        if let (Some(model), Some(mac)) = (&first, rest.remove("macaddr")) {
            first = Some(format!("{model}={mac}"));
        }
        let rest = rest.iter().map(|(name, value)| format!("{name}={value}"));
        first.into_iter().chain(rest).collect::<Vec<_>>().join(",")
    }
}
