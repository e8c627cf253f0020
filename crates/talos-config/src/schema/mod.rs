//! What Talos' documents hold: field names, types and merge rules.

mod decode;
mod notation;
mod scalar;
mod settle;
mod types;
mod units;

use std::{collections::HashSet, sync::LazyLock};

use crate::error::is_typo;

pub(crate) use decode::{Decoder, NOT_SHOWN, decode};
pub(crate) use scalar::Scalar;
pub(crate) use settle::settle;
pub(crate) use types::{Field, Kind, Pairing, Schema, Type};

pub(crate) static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    notation::parse(&[
        include_str!("main.schema"),
        include_str!("network.schema"),
        include_str!("storage.schema"),
        include_str!("system.schema"),
        include_str!("kubernetes.schema"),
        include_str!("files.schema"),
    ])
});

/// Whether any record has a field of this name. Such a word is no secret.
pub(crate) fn is_field_name(word: &str) -> bool {
    static NAMES: LazyLock<HashSet<&str>> = LazyLock::new(|| {
        let kinds = SCHEMA.kinds.values().map(|kind| &kind.ty);
        let mut unseen: Vec<_> = SCHEMA.types.values().chain(kinds).collect();
        let mut names = HashSet::new();
        while let Some(ty) = unseen.pop() {
            match ty {
                Type::Optional(inner) | Type::List(inner, _) | Type::Map(inner) => {
                    unseen.push(inner)
                }
                _ => {
                    names.extend(ty.fields().iter().map(|field| field.name));
                    unseen.extend(ty.fields().iter().map(|field| &field.ty));
                }
            }
        }
        names
    });
    NAMES.contains(word)
}

/// Whether a message may quote a key that `fields` lack. Any other may be a piece of a secret that
/// lacks its quotes.
pub(crate) fn may_quote(key: &str, fields: &[Field]) -> bool {
    matches!(key, "<<" | "$patch" | "$$patch")
        || is_field_name(key)
        || is_typo(key, fields.iter().map(|field| field.name))
}

/// A type that the `.schema` files define.
pub(crate) fn named(name: &str) -> &'static Type {
    &SCHEMA.types[name]
}
