//! Terraform's conversions between types, and to JSON.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};
use slipway_plugin::{Type, Value};

/// A mistake in a configuration, or a broken rule.
pub type Checked<T> = Result<T, String>;

pub fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let map = if let Value::Map(map) = value { Some(map) } else { None };
    map.into_iter().flatten()
}

/// Applies `change` to each element, at one level.
fn map_elements(value: &Value, change: impl Fn(&Value) -> Value) -> Value {
    match value {
        Value::List(items) => Value::List(items.iter().map(change).collect()),
        Value::Set(items) => sorted_set(items.iter().map(change).collect()),
        Value::Map(map) => Value::Map(map.iter().map(|(k, v)| (k.clone(), change(v))).collect()),
        other => other.clone(),
    }
}

/// A CLI keeps no order in a set, so a provider must not get back the one that it sent.
pub fn sorted_set(mut items: Vec<Value>) -> Value {
    items.sort_by_cached_key(|item| match item {
        Value::Number(number) => (number.as_integer(), String::new()),
        Value::String(text) => (None, text.clone()),
        other => (None, to_json(other).to_string()),
    });
    Value::set(items)
}

pub fn with_sorted_sets(value: &Value) -> Value {
    map_elements(value, with_sorted_sets)
}

/// The value as expressions see it.
pub fn untyped(value: &Value) -> Value {
    match value {
        Value::Dynamic(_, inner) => untyped(inner),
        other => map_elements(other, untyped),
    }
}

pub fn type_of(value: &Value) -> Type {
    match value {
        Value::Null | Value::Unknown => Type::Dynamic,
        Value::Bool(_) => Type::Bool,
        Value::Number(_) => Type::Number,
        Value::String(_) => Type::String,
        Value::List(items) => Type::Tuple(items.iter().map(type_of).collect()),
        Value::Set(items) => Type::Set(Box::new(items.first().map_or(Type::String, type_of))),
        Value::Map(map) => Type::Object(map.iter().map(|(k, v)| (k.clone(), type_of(v))).collect()),
        Value::Dynamic(ty, _) => ty.clone(),
    }
}

pub fn convert(value: &Value, ty: &Type) -> Checked<Value> {
    let mismatch = || format!("{} is not a {}", to_json(value), ty.to_json());
    let each = |element| value.items().iter().map(move |item| convert(item, element));
    Ok(match (value, ty) {
        (Value::Null | Value::Unknown, _)
        | (Value::Bool(_), Type::Bool)
        | (Value::Number(_), Type::Number)
        | (Value::String(_), Type::String) => value.clone(),
        (_, Type::Dynamic) => Value::Dynamic(type_of(value), Box::new(value.clone())),
        (Value::Bool(flag), Type::String) => Value::String(flag.to_string()),
        (Value::Number(number), Type::String) => Value::String(number.to_string()),
        (Value::String(text), Type::Bool) => Value::Bool(text.parse().map_err(|_| mismatch())?),
        (Value::String(text), Type::Number) => Value::Number(text.parse().map_err(|_| mismatch())?),
        (Value::List(_) | Value::Set(_), Type::List(element)) => {
            Value::List(each(element).collect::<Checked<_>>()?)
        }
        (Value::List(_) | Value::Set(_), Type::Set(element)) => {
            sorted_set(each(element).collect::<Checked<_>>()?)
        }
        (Value::Map(map), Type::Map(element)) => {
            object(map.iter().map(|(key, item)| (key, convert(item, element))))?
        }
        (Value::Map(map), Type::Object(types)) => object(types.iter().map(|(name, ty)| {
            let field = map.get(name).ok_or_else(|| format!("attribute {name:?} is required"));
            (name, field.and_then(|field| convert(field, ty)))
        }))?,
        _ => return Err(mismatch()),
    })
}

pub fn object<K: ToString>(
    fields: impl IntoIterator<Item = (K, Checked<Value>)>,
) -> Checked<Value> {
    let fields = fields.into_iter().map(|(name, value)| Ok((name.to_string(), value?)));
    fields.collect::<Checked<BTreeMap<_, _>>>().map(Value::Map)
}

pub fn text(value: &Value) -> Checked<String> {
    match convert(value, &Type::String)? {
        Value::String(text) => Ok(text),
        _ => Err("a string is required, and the value is null".into()),
    }
}

pub fn integer(value: &Value) -> Checked<i64> {
    text(value)?.parse().map_err(|_| format!("{} is not a whole number", to_json(value)))
}

pub fn flag(value: &Value) -> Checked<bool> {
    text(value)?.parse().map_err(|_| format!("{} is not true or false", to_json(value)))
}

/// As in a state file. What is unknown becomes null.
pub fn to_json(value: &Value) -> Json {
    match value {
        Value::Null | Value::Unknown => Json::Null,
        Value::Bool(flag) => json!(flag),
        Value::Number(number) => serde_json::from_str(&number.to_string()).unwrap(),
        Value::String(text) => json!(text),
        Value::List(items) | Value::Set(items) => items.iter().map(to_json).collect(),
        Value::Map(map) => map.iter().map(|(key, item)| (key, to_json(item))).collect(),
        Value::Dynamic(ty, inner) => json!({ "type": ty.to_json(), "value": to_json(inner) }),
    }
}

pub fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => Value::Number(number.to_string().parse().unwrap()),
        Json::String(text) => Value::String(text.clone()),
        Json::Array(items) => Value::List(items.iter().map(from_json).collect()),
        Json::Object(map) => {
            Value::Map(map.iter().map(|(k, v)| (k.clone(), from_json(v))).collect())
        }
    }
}

/// As `after_unknown` in a plan: `true` at each unknown value.
pub fn unknown_marks(value: &Value) -> Json {
    match value {
        Value::List(items) | Value::Set(items) => items.iter().map(unknown_marks).collect(),
        Value::Map(map) => (map.iter().map(|(key, item)| (key, unknown_marks(item))))
            .filter(|(_, mark)| *mark != json!(false))
            .collect(),
        other => json!(*other == Value::Unknown),
    }
}
