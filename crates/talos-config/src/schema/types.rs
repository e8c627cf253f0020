//! The types that the `.schema` files are read into.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::Scalar;
use crate::Contract;

#[derive(Clone)]
pub(crate) enum Type {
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
pub(crate) enum Pairing {
    Append,
    /// Merge into the item that agrees on the first of these fields that the new item sets.
    MergeBy(Vec<&'static str>),
    /// Take the place of the item that agrees on this field.
    SwapBy(&'static str),
}

#[derive(Clone)]
pub(crate) struct Field {
    pub name: &'static str,
    pub ty: Type,
    /// Written even when it is empty.
    pub always: bool,
    /// A patch replaces it whole.
    pub replaced: bool,
    pub since: Contract,
}

pub(crate) struct Kind {
    pub ty: Type,
    pub since: Contract,
}

#[derive(Default)]
pub(crate) struct Schema {
    pub types: HashMap<&'static str, Type>,
    pub kinds: BTreeMap<&'static str, Kind>,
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
