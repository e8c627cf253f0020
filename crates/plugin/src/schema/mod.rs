//! What a declaration turns into: attributes, typed fields, and checks of a configuration.

mod attribute;
mod field;
mod model;
mod partial;
pub(crate) mod validate;
pub(crate) mod wire;

pub use attribute::{Attribute, check_as};
pub(crate) use attribute::{Placement, Rule};
pub use field::{Field, Parsed, Set};
pub use model::{Key, Model};
pub use partial::Partial;

use crate::path::{Path, Step};
use crate::{Type, Value};

/// The attributes and blocks of one object.
pub struct Schema {
    pub description: &'static str,
    pub attributes: Vec<Attribute>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Nesting {
    Single,
    List,
    Set,
    Map,
}

/// Whether a field is one value, or objects whose attributes have declarations of their own.
#[derive(Clone)]
pub enum Shape {
    Leaf(Type),
    Nested(Nesting, &'static Schema),
}

impl Schema {
    pub(crate) fn ty(&self) -> Type {
        Type::Object(self.attributes.iter().map(|a| (a.name.to_owned(), a.shape.ty())).collect())
    }

    /// Builds an object of this schema, attribute by attribute.
    pub(crate) fn object(&self, mut value_of: impl FnMut(&Attribute) -> Value) -> Value {
        Value::Map(self.attributes.iter().map(|a| (a.name.to_owned(), value_of(a))).collect())
    }

    /// Calls `visit` on every attribute at every depth, parents first.
    pub(crate) fn walk(
        &self,
        object: &Value,
        path: &Path,
        visit: &mut impl FnMut(&Attribute, &Value, &Path),
    ) {
        for attribute in &self.attributes {
            let (value, path) = (object.get(attribute.name), path.attribute(attribute.name));
            visit(attribute, value, &path);
            if let Shape::Nested(nesting, schema) = attribute.shape {
                for (step, element) in nesting.elements(value) {
                    let path = step.map_or_else(|| path.clone(), |step| path.then(step));
                    schema.walk(element, &path, visit);
                }
            }
        }
    }

    /// The part of a path that the CLI can follow in the HCL. Given more, it shows the first line
    /// of the resource: it looks into blocks, but not into an argument's objects.
    pub(crate) fn locatable(&self, path: &Path) -> Path {
        let mut schema = Some(self);
        let is_locatable = |step: &&Step| {
            let Step::Attribute(name) = step else { return true };
            let Some(outer) = schema else { return false };
            let attribute = outer.attributes.iter().find(|attribute| attribute.name == name);
            schema = attribute.filter(|a| a.is_block()).and_then(|block| match block.shape {
                Shape::Nested(_, inner) => Some(inner),
                Shape::Leaf(_) => None,
            });
            true
        };
        Path(path.0.iter().take_while(is_locatable).cloned().collect())
    }

    /// Gives the chosen attributes their defaults where they are null.
    pub(crate) fn with_defaults(&self, object: &Value, chosen: fn(&Attribute) -> bool) -> Value {
        self.transform(object, &|attribute, value| match &attribute.default {
            Some(default) if value.is_null() && chosen(attribute) => default.clone(),
            _ => value,
        })
    }

    /// Rewrites every attribute at every depth, children first.
    pub(crate) fn transform(
        &self,
        object: &Value,
        rewrite: &impl Fn(&Attribute, Value) -> Value,
    ) -> Value {
        if !matches!(object, Value::Map(_)) {
            return object.clone();
        }
        self.object(|attribute| {
            let value = object.get(attribute.name);
            let value = match attribute.shape {
                Shape::Leaf(_) => value.clone(),
                Shape::Nested(nesting, schema) => {
                    nesting.map(value, |_, element| schema.transform(element, rewrite))
                }
            };
            rewrite(attribute, value)
        })
    }
}

impl Shape {
    pub(crate) fn ty(&self) -> Type {
        match self {
            Self::Leaf(ty) => ty.clone(),
            Self::Nested(Nesting::Single, schema) => schema.ty(),
            Self::Nested(Nesting::List, schema) => Type::List(Box::new(schema.ty())),
            Self::Nested(Nesting::Set, schema) => Type::Set(Box::new(schema.ty())),
            Self::Nested(Nesting::Map, schema) => Type::Map(Box::new(schema.ty())),
        }
    }
}

impl Nesting {
    /// The known objects in `value`, each with the step that leads to it. A path cannot name an
    /// element of a set.
    pub(crate) fn elements(self, value: &Value) -> Vec<(Option<Step>, &Value)> {
        let mut elements = Vec::new();
        self.map(value, |step, element| {
            elements.push((step, element));
            Value::Null
        });
        elements
    }

    /// Replaces each known object in `value`, and keeps whatever is null or unknown.
    pub(crate) fn map<'a>(
        self,
        value: &'a Value,
        mut replace: impl FnMut(Option<Step>, &'a Value) -> Value,
    ) -> Value {
        let mut known = |step, element: &'a Value| match element {
            Value::Map(_) => replace(step, element),
            other => other.clone(),
        };
        match (self, value) {
            (Self::Single, object) => known(None, object),
            (_, Value::List(items)) => Value::List(
                (items.iter().enumerate())
                    .map(|(index, item)| known(Some(Step::Index(index)), item))
                    .collect(),
            ),
            (_, Value::Set(items)) => Value::set(items.iter().map(|item| known(None, item))),
            (_, Value::Map(entries)) => Value::Map(
                (entries.iter())
                    .map(|(key, item)| (key.clone(), known(Some(Step::Key(key.clone())), item)))
                    .collect(),
            ),
            (_, other) => other.clone(),
        }
    }
}

/// Joins words for a message: "`a`, `b` or `c`".
pub fn describe(choices: &[&str]) -> String {
    let quoted: Vec<_> = choices.iter().map(|choice| format!("`{choice}`")).collect();
    match quoted.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} or {last}", rest.join(", ")),
        _ => quoted.concat(),
    }
}
