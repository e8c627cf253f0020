//! What Talos' documents hold: field names, types and merge rules.

mod decode;
mod notation;
mod scalar;
mod settle;
mod units;

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

pub use decode::{Decoder, decode};
pub use scalar::Scalar;
pub use settle::settle;

use crate::Contract;

#[derive(Clone)]
pub enum Type {
    Scalar(Scalar),
    /// A value whose absence differs from its zero, so that `false`, `0` and `{}` count as set.
    Optional(Arc<Type>),
    List(Arc<Type>, Pairing),
    Map(Arc<Type>),
    Record(Arc<[Field]>),
    /// A map of anything, which Talos hands on to another program.
    Free,
}

/// How the items of a patch's list meet those that are there.
#[derive(Clone)]
pub enum Pairing {
    Append,
    /// Merge into the item that agrees on the first of these fields that the new item sets.
    MergeBy(Vec<&'static str>),
    /// Take the place of the item that agrees on this field.
    SwapBy(&'static str),
}

#[derive(Clone)]
pub struct Field {
    pub name: &'static str,
    pub ty: Type,
    /// Written even when it is empty.
    pub always: bool,
    /// A patch replaces it whole.
    pub replaced: bool,
    pub since: Contract,
}

pub struct Kind {
    pub ty: Type,
    pub since: Contract,
}

#[derive(Default)]
pub struct Schema {
    types: HashMap<&'static str, Type>,
    pub kinds: std::collections::BTreeMap<&'static str, Kind>,
}

pub static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    notation::parse(&[
        include_str!("main.schema"),
        include_str!("network.schema"),
        include_str!("storage.schema"),
        include_str!("system.schema"),
        include_str!("kubernetes.schema"),
        include_str!("files.schema"),
    ])
});

/// A type that the `.schema` files define.
pub fn named(name: &str) -> &'static Type {
    &SCHEMA.types[name]
}

impl Type {
    /// The type without its `Optional`.
    pub fn inner(&self) -> &Type {
        match self {
            Type::Optional(inner) => inner,
            other => other,
        }
    }

    pub fn fields(&self) -> &[Field] {
        match self.inner() {
            Type::Record(fields) => fields,
            _ => &[],
        }
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields().iter().find(|field| field.name == name)
    }
}
