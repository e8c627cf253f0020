//! The data of a config. It has no `Debug`, because it holds keys.

use indexmap::IndexMap;

use crate::{
    limits::Weight,
    yaml::{Plain, resolve},
};

/// Equality ignores the order of keys; the order is only for writing.
pub(crate) type Map = IndexMap<String, Value>;

#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) enum Value {
    #[default]
    Null,
    Bool(bool),
    Int(i128),
    Text(String),
    /// A scalar that is written bare, as it is: a float, a date or a file mode.
    Bare(String),
    List(Vec<Value>),
    Map(Map),
}

impl Value {
    pub fn map<const N: usize>(entries: [(&str, Value); N]) -> Self {
        Value::Map(entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
    }

    /// A float in the spelling that Talos gives it, by which a small whole one becomes an integer.
    pub fn float(number: f64) -> Self {
        let scientific = format!("{number:e}");
        let parts = scientific
            .split_once('e')
            .and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)));
        match parts {
            None if number.is_nan() => Value::Bare(".nan".into()),
            None => Value::Bare(if number < 0.0 { "-.inf" } else { ".inf" }.into()),
            Some((digits, power)) if !(-4..6).contains(&power) => {
                Value::Bare(format!("{digits}e{power:+03}"))
            }
            Some(_) if number.fract() == 0.0 => Value::Int(number as i128),
            Some(_) => Value::Bare(number.to_string()),
        }
    }

    /// The value under a key, or null.
    pub fn key(&self, key: &str) -> &Value {
        match self {
            Value::Map(map) => map.get(key).unwrap_or(&Value::Null),
            _ => &Value::Null,
        }
    }

    /// The value at a dotted path, or null.
    pub fn at(&self, path: &str) -> &Value {
        path.split('.').fold(self, Value::key)
    }

    /// The text, unless it is empty, which Talos does not tell from absent.
    pub fn text(&self) -> Option<&str> {
        match self {
            Value::Text(text) if !text.is_empty() => Some(text),
            _ => None,
        }
    }

    pub fn items(&self) -> &[Value] {
        match self {
            Value::List(items) => items,
            _ => &[],
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = (&str, &Value)> {
        let map = if let Value::Map(map) = self { Some(map) } else { None };
        map.into_iter().flatten().map(|(key, value)| (key.as_str(), value))
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Value::Null)
    }

    pub fn is_true(&self) -> bool {
        matches!(self, Value::Bool(true))
    }

    pub fn weight(&self) -> Weight {
        let mut weight = Weight::COLLECTION;
        match self {
            Value::List(items) => items.iter().for_each(|item| weight.hold(item.weight(), 1)),
            Value::Map(map) => map.iter().for_each(|(key, value)| {
                weight.hold(Weight::scalar(key.len()), 1);
                weight.hold(value.weight(), 1);
            }),
            Value::Text(text) | Value::Bare(text) => return Weight::scalar(text.len()),
            _ => return Weight::scalar(0),
        }
        weight
    }

    /// Bytes that are equal exactly when the values are. Digests in users' state depend on them.
    pub fn canonical(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write_canonical(&mut bytes);
        bytes
    }

    fn write_canonical(&self, out: &mut Vec<u8>) {
        fn token(out: &mut Vec<u8>, tag: char, text: &str) {
            out.extend(format!("{tag}{}:", text.len()).bytes());
            out.extend_from_slice(text.as_bytes());
        }
        match self {
            Value::Null => out.push(b'n'),
            Value::Bool(flag) => out.push(if *flag { b't' } else { b'f' }),
            Value::Int(number) => token(out, 'i', &number.to_string()),
            Value::Text(text) => token(out, 's', text),
            Value::Bare(text) => token(out, 'b', text),
            Value::List(items) => {
                out.push(b'[');
                items.iter().for_each(|item| item.write_canonical(out));
                out.push(b']');
            }
            Value::Map(_) => {
                let mut entries: Vec<_> = self.entries().collect();
                entries.sort_unstable_by_key(|(key, _)| *key);
                out.push(b'{');
                for (key, value) in entries {
                    token(out, 's', key);
                    value.write_canonical(out);
                }
                out.push(b'}');
            }
        }
    }

    pub fn to_json(&self) -> serde_json::Value {
        match self {
            Value::Null => serde_json::Value::Null,
            Value::Bool(flag) => (*flag).into(),
            Value::Int(number) => serde_json::Number::from_i128(*number).into(),
            Value::Text(text) => text.as_str().into(),
            Value::Bare(text) => match resolve(text) {
                Plain::Int(number) => Value::Int(number).to_json(),
                Plain::Float(number) if number.is_finite() => number.into(),
                _ => text.as_str().into(),
            },
            Value::List(items) => items.iter().map(Value::to_json).collect(),
            Value::Map(map) => {
                map.iter().map(|(key, value)| (key.clone(), value.to_json())).collect()
            }
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Value::Text(text.to_owned())
    }
}

impl From<&serde_json::Value> for Value {
    fn from(json: &serde_json::Value) -> Self {
        use serde_json::Value as Json;
        match json {
            Json::Null => Value::Null,
            Json::Bool(flag) => Value::Bool(*flag),
            Json::Number(number) => match (number.as_i128(), number.as_f64().unwrap_or(f64::NAN)) {
                (Some(whole), _) => Value::Int(whole),
                (None, float) if float.fract() == 0.0 && float.abs() < 1e18 => {
                    Value::Int(float as i128)
                }
                (None, float) => Value::float(float),
            },
            Json::String(text) => text.as_str().into(),
            Json::Array(items) => Value::List(items.iter().map(Value::from).collect()),
            Json::Object(map) => {
                Value::Map(map.iter().map(|(key, value)| (key.clone(), value.into())).collect())
            }
        }
    }
}
