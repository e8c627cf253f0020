//! Terraform's values, and their two encodings.

pub mod json;
pub mod msgpack;
mod number;
#[cfg(test)]
pub(crate) mod tests;
mod types;

use std::collections::BTreeMap;

pub use number::Number;
pub use types::Type;

use crate::path::{Path, Step};

/// A value as the CLI knows it. It can hold secrets, so it has no `Debug` outside tests.
#[derive(Clone, Default)]
#[cfg_attr(test, derive(Debug))]
pub enum Value {
    #[default]
    Null,
    /// Known only after apply.
    Unknown,
    Bool(bool),
    Number(Number),
    String(String),
    /// A list or a tuple.
    List(Vec<Value>),
    Set(Vec<Value>),
    /// A map or an object.
    Map(BTreeMap<String, Value>),
    /// A value whose type the configuration chose.
    Dynamic(Type, Box<Value>),
}

impl Value {
    /// A set without repeats. Elements with an unknown part may still turn out to differ, so
    /// they are all kept.
    pub fn set(elements: impl IntoIterator<Item = Value>) -> Self {
        let mut distinct = Vec::new();
        for element in elements {
            if !element.is_wholly_known() || !distinct.contains(&element) {
                distinct.push(element);
            }
        }
        Self::Set(distinct)
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn is_wholly_known(&self) -> bool {
        match self {
            Self::Unknown => false,
            Self::List(items) | Self::Set(items) => items.iter().all(Self::is_wholly_known),
            Self::Map(entries) => entries.values().all(Self::is_wholly_known),
            Self::Dynamic(_, inner) => inner.is_wholly_known(),
            _ => true,
        }
    }

    /// An attribute of an object. Everything inside an unknown object is unknown.
    pub fn get(&self, name: &str) -> &Value {
        match self {
            Self::Map(entries) => entries.get(name).unwrap_or(&Self::Null),
            Self::Unknown => self,
            _ => &Self::Null,
        }
    }

    pub fn items(&self) -> &[Value] {
        match self {
            Self::List(items) | Self::Set(items) => items,
            _ => &[],
        }
    }

    /// For a message. The caller must know that it holds no secret.
    pub(crate) fn as_hcl(&self) -> String {
        let joined = |parts: Vec<String>| parts.join(", ");
        match self {
            Self::Null => "null".into(),
            Self::Unknown => "(known after apply)".into(),
            Self::Bool(flag) => flag.to_string(),
            Self::Number(number) => number.to_string(),
            Self::String(text) => format!("{text:?}"),
            Self::List(items) | Self::Set(items) => {
                format!("[{}]", joined(items.iter().map(Self::as_hcl).collect()))
            }
            Self::Map(entries) => {
                let entry =
                    |(key, value): (&String, &Self)| format!("{key:?} = {}", value.as_hcl());
                format!("{{ {} }}", joined(entries.iter().map(entry).collect()))
            }
            Self::Dynamic(_, inner) => inner.as_hcl(),
        }
    }

    pub(crate) fn at_mut(&mut self, path: &Path) -> Option<&mut Value> {
        path.0.iter().try_fold(self, |value, step| match (value, step) {
            (Self::Map(entries), Step::Attribute(name) | Step::Key(name)) => entries.get_mut(name),
            (Self::List(items), Step::Index(index)) => items.get_mut(*index),
            _ => None,
        })
    }

    pub(crate) fn unknowns_as_null(&self) -> Value {
        match self {
            Self::Unknown => Self::Null,
            Self::List(items) => Self::List(items.iter().map(Self::unknowns_as_null).collect()),
            Self::Set(items) => Self::Set(items.iter().map(Self::unknowns_as_null).collect()),
            Self::Map(entries) => Self::Map(
                entries
                    .iter()
                    .map(|(key, value)| (key.clone(), value.unknowns_as_null()))
                    .collect(),
            ),
            other => other.clone(),
        }
    }
}

/// Whether each of `left` can be paired with its own element of `right`.
pub(crate) fn same_in_any_order(left: &[Value], right: &[Value]) -> bool {
    let mut unpaired: Vec<_> = right.iter().collect();
    left.len() == right.len()
        && left.iter().all(|element| {
            let partner = unpaired.iter().position(|other| *other == element);
            partner.map(|position| unpaired.swap_remove(position)).is_some()
        })
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) | (Self::Unknown, Self::Unknown) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Number(a), Self::Number(b)) => a == b,
            (Self::String(a), Self::String(b)) => a == b,
            (Self::List(a), Self::List(b)) => a == b,
            (Self::Set(a), Self::Set(b)) => same_in_any_order(a, b),
            (Self::Map(a), Self::Map(b)) => a == b,
            (Self::Dynamic(a_type, a), Self::Dynamic(b_type, b)) => a_type == b_type && a == b,
            _ => false,
        }
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Self {
        Self::Number(value.into())
    }
}

impl From<&str> for Value {
    fn from(value: &str) -> Self {
        Self::String(value.to_owned())
    }
}
