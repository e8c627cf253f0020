//! The encoding of values in requests and replies.

use rmpv::Value as Wire;

use super::{Number, Type, Value};
use crate::path::Step;
use crate::{Diagnostic, Result};

/// rmpv spends two of these on each level, so this allows 128 levels of nesting.
const DEPTH_BUDGET: usize = 256;

pub fn decode(mut bytes: &[u8], ty: &Type) -> Result<Value> {
    let wire = rmpv::decode::read_value_with_max_depth(&mut bytes, DEPTH_BUDGET)
        .map_err(|cause| Diagnostic::error("Unreadable value from the CLI", cause))?;
    from_wire(wire, ty)
}

pub fn encode(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, &to_wire(value)).expect("a Vec accepts every write");
    bytes
}

fn from_wire(wire: Wire, ty: &Type) -> Result<Value> {
    Ok(match (wire, ty) {
        (Wire::Nil, _) => Value::Null,
        // The payload may refine the unknown value; ignoring that is always allowed.
        (Wire::Ext(..), _) => Value::Unknown,
        (Wire::Boolean(flag), Type::Bool) => Value::Bool(flag),
        (Wire::String(text), Type::String) => {
            Value::String(text.into_str().ok_or_else(|| ty.mismatch())?)
        }
        (wire, Type::Number) => Value::Number(number(&wire).ok_or_else(|| ty.mismatch())?),
        (Wire::Array(items), Type::List(element)) => Value::List(elements(items, |_| element)?),
        (Wire::Array(items), Type::Set(element)) => Value::Set(elements(items, |_| element)?),
        (Wire::Array(items), Type::Tuple(types)) if items.len() == types.len() => {
            Value::List(elements(items, |index| &types[index])?)
        }
        (Wire::Map(pairs), Type::Map(element)) => entries(pairs, Step::Key, |_| Some(element))?,
        (Wire::Map(pairs), Type::Object(types)) if pairs.len() == types.len() => {
            entries(pairs, Step::Attribute, |name| types.get(name))?
        }
        (Wire::Array(pair), Type::Dynamic) => {
            let [chosen, inner] = <[Wire; 2]>::try_from(pair).map_err(|_| ty.mismatch())?;
            let chosen =
                chosen.as_slice().and_then(Type::from_wire).ok_or_else(|| ty.mismatch())?;
            let inner = from_wire(inner, &chosen)?;
            Value::Dynamic(chosen, Box::new(inner))
        }
        _ => return Err(ty.mismatch()),
    })
}

fn number(wire: &Wire) -> Option<Number> {
    match wire {
        Wire::Integer(integer) => {
            integer.as_i64().map(Number::from).or(integer.as_u64().map(Number::from))
        }
        Wire::String(text) => text.as_str()?.parse().ok(),
        other => Number::from_exact_float(other.as_f64()?),
    }
}

fn elements<'a>(items: Vec<Wire>, type_at: impl Fn(usize) -> &'a Type) -> Result<Vec<Value>> {
    let decode = |(index, item)| {
        from_wire(item, type_at(index)).map_err(|error| error.under(Step::Index(index)))
    };
    items.into_iter().enumerate().map(decode).collect()
}

fn entries<'a>(
    pairs: Vec<(Wire, Wire)>,
    step: fn(String) -> Step,
    type_of: impl Fn(&str) -> Option<&'a Type>,
) -> Result<Value> {
    let decode = |(key, value): (Wire, Wire)| {
        let key = key.as_str().ok_or_else(|| Diagnostic::invalid("A key is not a string."))?;
        let value = type_of(key)
            .ok_or_else(|| Diagnostic::invalid("The schema has no such attribute."))
            .and_then(|ty| from_wire(value, ty))
            .map_err(|error| error.under(step(key.to_owned())))?;
        Ok((key.to_owned(), value))
    };
    pairs.into_iter().map(decode).collect::<Result<_>>().map(Value::Map)
}

fn to_wire(value: &Value) -> Wire {
    match value {
        Value::Null => Wire::Nil,
        Value::Unknown => Wire::Ext(0, vec![0]),
        Value::Bool(flag) => Wire::Boolean(*flag),
        Value::String(text) => text.as_str().into(),
        Value::Number(number) => match number.as_integer().map(i64::try_from) {
            Some(Ok(integer)) => integer.into(),
            _ => number.as_exact_float().map_or_else(|| number.to_string().into(), Wire::F64),
        },
        Value::List(items) | Value::Set(items) => Wire::Array(items.iter().map(to_wire).collect()),
        Value::Map(entries) => Wire::Map(
            entries.iter().map(|(key, value)| (key.as_str().into(), to_wire(value))).collect(),
        ),
        Value::Dynamic(ty, inner) => Wire::Array(vec![Wire::Binary(ty.to_wire()), to_wire(inner)]),
    }
}
