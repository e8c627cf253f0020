//! Brings typed data to the form in which Talos writes it, so that equal configs are equal values.

use super::Type;
use crate::{
    value::{Map, Value},
    yaml::sort_keys,
};

/// Orders the fields, drops the empty ones, and fills in those that are always written.
pub(crate) fn settle(value: Value, ty: &Type) -> Value {
    match (value, ty) {
        (Value::Null, Type::Optional(_)) => Value::Null,
        (value, Type::Optional(inner)) => settle(value, inner),
        (Value::Null, Type::Scalar(scalar)) => scalar.zero(),
        (Value::Null, Type::List(..)) => Value::List(Vec::new()),
        (Value::Null, _) => settle(Value::Map(Map::new()), ty),
        (Value::List(items), Type::List(ty, _)) => {
            Value::List(items.into_iter().map(|item| settle(item, ty)).collect())
        }
        (Value::Map(mut map), Type::Map(ty)) => {
            map.values_mut().for_each(|value| *value = settle(std::mem::take(value), ty));
            sort_keys(&mut map);
            Value::Map(map)
        }
        (Value::Map(mut rest), Type::Record(fields)) => {
            let mut record = Map::with_capacity(rest.len());
            for field in fields.iter() {
                let value = rest.swap_remove(field.name).unwrap_or_default();
                if field.always || !is_empty(&value, &field.ty) {
                    record.insert(field.name.to_owned(), settle(value, &field.ty));
                }
            }
            record.extend(sorted(rest));
            Value::Map(record)
        }
        (value, _) => untyped(value),
    }
}

fn is_empty(value: &Value, ty: &Type) -> bool {
    match (value, ty) {
        (Value::Null, _) => true,
        (_, Type::Optional(_)) => false,
        (_, Type::Scalar(scalar)) => *value == scalar.zero(),
        (Value::List(items), _) => items.is_empty(),
        (Value::Map(map), Type::Record(_)) => map
            .iter()
            .all(|(key, value)| ty.field(key).is_some_and(|field| is_empty(value, &field.ty))),
        (Value::Map(map), _) => map.is_empty(),
        _ => false,
    }
}

fn untyped(value: Value) -> Value {
    match value {
        Value::List(items) => Value::List(items.into_iter().map(untyped).collect()),
        Value::Map(map) => Value::Map(sorted(map)),
        scalar => scalar,
    }
}

fn sorted(mut map: Map) -> Map {
    map.values_mut().for_each(|value| *value = untyped(std::mem::take(value)));
    sort_keys(&mut map);
    map
}
