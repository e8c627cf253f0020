//! Property strings, such as `virtio=BC:24:11:00:00:01,bridge=vmbr0`.

use super::tables::Type;
use super::{Map, Schema, family, regex};

const UNITS: [&str; 5] = ["", "K", "M", "G", "T"];

impl Schema {
    /// The parts of a config value that has already passed the schema.
    pub fn props(&self, key: &str, text: &str) -> Map {
        self.parse_with(family(key), key, text).unwrap_or_default()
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

/// Bytes, from text such as `2.5G`.
pub(crate) fn parse_size(text: &str) -> Option<u64> {
    let parts = regex!(r"^([0-9]+(?:\.[0-9]+)?)(?:([KMGT])(?:iB)?)?$").captures(text)?;
    let unit = parts.get(2).map_or("", |unit| unit.as_str());
    let power = UNITS.iter().position(|&known| known == unit)?;
    Some((parts[1].parse::<f64>().ok()? * (1u64 << (10 * power)) as f64) as u64)
}

/// In the largest unit that is exact.
pub(crate) fn format_size(bytes: u64) -> String {
    let power = (bytes.trailing_zeros() as usize / 10).min(UNITS.len() - 1);
    format!("{}{}", bytes >> (10 * power), UNITS[power])
}
