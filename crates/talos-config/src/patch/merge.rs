//! The typed merge of a patch's document into a config's.

use std::collections::HashMap;

use crate::{
    ConfigError, Contract, Result,
    error::Path,
    schema::{Pairing, Scalar, Type, settle},
    value::{Map, Value},
    yaml::{Plain, resolve},
};

pub struct Merger<'a> {
    pub rules: Contract,
    pub notes: &'a mut Vec<ConfigError>,
}

impl Merger<'_> {
    pub fn merge(
        &mut self,
        old: &mut Value,
        new: &Value,
        ty: &Type,
        path: &Path<'_>,
    ) -> Result<()> {
        // The items of a keyed list merge with each other, too.
        if old.is_null() && matches!(ty, Type::List(_, Pairing::MergeBy(_))) {
            *old = Value::List(Vec::new());
        }
        match (&mut *old, new, ty.inner()) {
            (Value::Null, ..) => *old = new.clone(),
            (.., Type::Free) => merge_free(old, new, path)?,
            (_, Value::Null, _) => {}
            (Value::Map(old), Value::Map(_), Type::Record(_)) => self.record(old, new, ty, path)?,
            (Value::Map(old), Value::Map(new), Type::Map(ty)) => {
                for (key, value) in new {
                    self.merge(
                        old.entry(key.clone()).or_default(),
                        value,
                        ty,
                        &Path::Key(path, key),
                    )?;
                }
            }
            (Value::List(old), Value::List(new), Type::List(ty, pairing)) => {
                self.list(old, new, ty, pairing, path)?
            }
            (Value::Text(old), Value::Text(new), Type::Scalar(Scalar::Share))
                if new.ends_with('%') && !old.ends_with('%') =>
            {
                self.notes.push(
                    ConfigError::new(
                        "Talos ignores a percentage that patches an absolute size; delete the \
                         size first",
                    )
                    .at(path),
                );
            }
            (Value::Text(old), Value::Text(new), Type::Scalar(Scalar::Url)) if !new.is_empty() => {
                *old = merge_url(old, new);
                if old != new {
                    let message = "keeps the path or query of the earlier URL, as in Talos; delete that URL first to drop them";
                    self.notes.push(ConfigError::new(message).at(path));
                }
            }
            (_, _, Type::Scalar(scalar))
                if *new == scalar.zero() && !self.zero_counts(scalar, ty) => {}
            _ => *old = new.clone(),
        }
        Ok(())
    }

    fn zero_counts(&self, scalar: &Scalar, ty: &Type) -> bool {
        matches!(ty, Type::Optional(_))
            || matches!(
                scalar,
                Scalar::Bool | Scalar::Base64 | Scalar::Hex | Scalar::Bytes | Scalar::Cel
            )
            || (*scalar == Scalar::Arg && self.rules >= Contract::V1_13)
    }

    fn record(&mut self, old: &mut Map, new: &Value, ty: &Type, path: &Path<'_>) -> Result<()> {
        for field in ty.fields() {
            let (value, path) = (new.key(field.name), Path::Key(path, field.name));
            let sets_nothing = matches!(field.ty, Type::Free) && value.entries().next().is_none();
            if value.is_null() || sets_nothing {
                self.unmentioned(old, field.name, &field.ty, &path);
            } else if field.replaced {
                old.insert(field.name.to_owned(), value.clone());
            } else {
                self.merge(old.entry(field.name.to_owned()).or_default(), value, &field.ty, &path)?;
            }
        }
        Ok(())
    }

    /// Talos copies minimum sizes and CEL expressions from a patch even when the patch has none.
    fn unmentioned(&mut self, record: &mut Map, name: &str, ty: &Type, path: &Path<'_>) {
        match (ty, record.get_mut(name)) {
            (Type::Scalar(Scalar::Bytes | Scalar::Cel), Some(_)) => {
                record.swap_remove(name);
                let message = "is cleared, as in Talos, because the patch changes this document \
                               without this field; repeat the field in the patch to keep it";
                self.notes.push(ConfigError::new(message).at(path));
            }
            (Type::Record(fields), Some(Value::Map(inner))) => {
                fields.iter().for_each(|field| {
                    self.unmentioned(inner, field.name, &field.ty, &Path::Key(path, field.name))
                });
            }
            _ => {}
        }
    }

    fn list(
        &mut self,
        old: &mut Vec<Value>,
        new: &[Value],
        ty: &Type,
        pairing: &Pairing,
        path: &Path<'_>,
    ) -> Result<()> {
        let keys = match pairing {
            Pairing::Append => {
                old.extend_from_slice(new);
                return Ok(());
            }
            Pairing::MergeBy(keys) => keys.as_slice(),
            Pairing::SwapBy(key) => std::slice::from_ref(key),
        };
        let mut places = HashMap::new();
        for (place, item) in old.iter().enumerate() {
            identities(item, keys, ty)
                .for_each(|identity| _ = places.entry(identity).or_insert(place));
        }
        for (index, item) in new.iter().enumerate() {
            let place = identities(item, keys, ty)
                .next()
                .and_then(|identity| places.get(&identity).copied());
            match (place, pairing) {
                (Some(place), Pairing::SwapBy(_)) => old[place] = item.clone(),
                (Some(place), _) => {
                    self.merge(&mut old[place], item, ty, &Path::Index(path, index))?
                }
                (None, _) => old.push(item.clone()),
            }
            let place = place.unwrap_or(old.len() - 1);
            identities(&old[place], keys, ty)
                .for_each(|identity| _ = places.entry(identity).or_insert(place));
        }
        Ok(())
    }
}

/// The key fields by which an item can be found, with their values. A sole key counts even when empty.
fn identities<'a>(
    item: &'a Value,
    keys: &'a [&'static str],
    ty: &'a Type,
) -> impl Iterator<Item = (&'static str, Vec<u8>)> {
    keys.iter().filter_map(move |&key| {
        let value = settle(item.key(key).clone(), &ty.field(key)?.ty);
        (keys.len() == 1 || !(value.is_null() || value == "".into()))
            .then(|| (key, value.canonical()))
    })
}

/// Talos merges a URL part by part, so what the new one lacks comes from the old.
fn merge_url(old: &str, new: &str) -> String {
    fn parts(url: &str) -> [&str; 4] {
        let (url, fragment) = url.split_at(url.find('#').unwrap_or(url.len()));
        let (url, query) = url.split_at(url.find('?').unwrap_or(url.len()));
        let host = url.find("://").map_or(0, |at| at + 3);
        let (origin, path) = url.split_at(url[host..].find('/').map_or(url.len(), |at| host + at));
        [origin, path, query, fragment]
    }
    std::iter::zip(parts(old), parts(new))
        .map(|(old, new)| if new.is_empty() { old } else { new })
        .collect()
}

fn merge_free(old: &mut Value, new: &Value, path: &Path<'_>) -> Result<()> {
    match (&mut *old, new) {
        (Value::Null, _) => *old = new.clone(),
        (Value::Map(old), Value::Map(new)) => {
            for (key, value) in new {
                merge_free(old.entry(key.clone()).or_default(), value, &Path::Key(path, key))?;
            }
        }
        (Value::List(old), Value::List(new)) => old.extend_from_slice(new),
        (old, new) if sort_of(old) != sort_of(new) => {
            let (old, new) = (sort_of(old), sort_of(new));
            return Err(ConfigError::new(format!(
                "cannot merge {new} into {old}; remove that first with `$patch: delete`"
            ))
            .at(path));
        }
        (_, Value::Int(0)) => {}
        (_, Value::Text(text)) if text.is_empty() => {}
        _ => *old = new.clone(),
    }
    Ok(())
}

fn sort_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Int(_) => "a number",
        Value::Text(_) => "text",
        Value::Bare(text) => match resolve(text) {
            Plain::Bool(_) => "a boolean",
            Plain::Date => "a date",
            _ => "a number",
        },
        Value::List(_) => "a list",
        Value::Map(_) => "a mapping",
    }
}
