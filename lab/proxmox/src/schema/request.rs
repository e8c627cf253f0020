//! Finds a request's route, and checks its parameters.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::tables::Type;
use super::{Map, Schema};
use crate::error::{ApiError, Result};

pub(crate) const API_ROOT: &str = "/api2/json";

/// Parameters as they arrived.
pub(crate) type RawParams = BTreeMap<String, Value>;

/// A request that has passed the schema.
pub(crate) struct Checked {
    /// As in `routes.txt`.
    pub route: &'static str,
    pub params: Map,
    /// Where a privilege is needed, and those that will do.
    pub allow: Option<(String, Vec<&'static str>)>,
}

impl Schema {
    /// Each route's name, method and full path.
    pub(super) fn routes(&self) -> impl Iterator<Item = (&'static str, &'static str, String)> {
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
