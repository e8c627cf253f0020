//! The encoding of values in stored state.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Type, Value};
use crate::path::Step;
use crate::{Diagnostic, Result};

/// Attributes that the schema lacks are dropped, and missing ones are null: state may come from
/// an earlier release or from another provider.
pub fn decode(bytes: &[u8], ty: &Type) -> Result<Value> {
    let unreadable = |cause| Diagnostic::error("Unreadable state", cause);
    from_raw(serde_json::from_slice(bytes).map_err(unreadable)?, ty, 128)
}

// Raw text, because serde_json's own numbers round whatever does not fit 64 bits.
fn from_raw(raw: &RawValue, ty: &Type, levels_left: u8) -> Result<Value> {
    fn parse<'a, T: Deserialize<'a>>(raw: &'a RawValue, ty: &Type) -> Result<T> {
        serde_json::from_str(raw.get()).map_err(|_| ty.mismatch())
    }
    let too_deep = || Diagnostic::invalid("The value is nested more than 128 levels deep.");
    let levels_left = levels_left.checked_sub(1).ok_or_else(too_deep)?;
    let child = |raw, ty, step| from_raw(raw, ty, levels_left).map_err(|error| error.under(step));
    let items = || parse::<Vec<&RawValue>>(raw, ty).map(|items| items.into_iter().enumerate());
    let entries = || parse::<BTreeMap<String, &RawValue>>(raw, ty);
    let each = |ty| -> Result<Vec<Value>> {
        items()?.map(|(index, item)| child(item, ty, Step::Index(index))).collect()
    };

    Ok(match ty {
        _ if raw.get() == "null" => Value::Null,
        Type::Bool => Value::Bool(parse(raw, ty)?),
        // As in the CLIs. An argument that takes both a number and a boolean is a string.
        Type::String if matches!(raw.get().as_bytes(), [b't' | b'f' | b'-' | b'0'..=b'9', ..]) => {
            Value::String(raw.get().into())
        }
        Type::String => Value::String(parse(raw, ty)?),
        Type::Number => Value::Number(raw.get().parse().map_err(|_| ty.mismatch())?),
        Type::List(element) => Value::List(each(element)?),
        Type::Set(element) => Value::Set(each(element)?),
        Type::Tuple(types) if items()?.len() != types.len() => return Err(ty.mismatch()),
        Type::Tuple(types) => Value::List(
            items()?
                .map(|(index, item)| child(item, &types[index], Step::Index(index)))
                .collect::<Result<_>>()?,
        ),
        Type::Map(element) => Value::Map(
            (entries()?.into_iter())
                .map(|(key, item)| Ok((key.clone(), child(item, element, Step::Key(key))?)))
                .collect::<Result<_>>()?,
        ),
        Type::Object(types) => {
            let stored = entries()?;
            let attribute = |(name, ty): (&String, _)| {
                let raw = stored.get(name).copied().unwrap_or(RawValue::NULL);
                Ok((name.clone(), child(raw, ty, Step::Attribute(name.clone()))?))
            };
            Value::Map(types.iter().map(attribute).collect::<Result<_>>()?)
        }
        Type::Dynamic => {
            let pair = entries()?;
            let chosen = pair.get("type").and_then(|raw| Type::from_wire(raw.get().as_bytes()));
            let (chosen, inner) = chosen.zip(pair.get("value")).ok_or_else(|| ty.mismatch())?;
            let inner = from_raw(inner, &chosen, levels_left)?;
            Value::Dynamic(chosen, Box::new(inner))
        }
    })
}
