//! Schemas, their attributes, and walks through the values that they describe.

use std::ops::RangeInclusive;

use crate::path::{Path, Step};
use crate::{Result, Type, Value};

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

/// How an attribute is written in HCL.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Placement {
    /// `name = value`
    Argument,
    /// `name { ... }`, stored as its shape says.
    Block,
    /// `name { ... }` at most once, but stored as a list, as providers on the older SDK do.
    BlockInList,
    /// Either way. The CLI is told of a list of objects, which it also lets users write as blocks.
    BlockOrList,
}

/// A limit on configured values. State is exempt: a server may hold more than we would send.
pub(crate) enum Rule {
    OneOf(&'static [&'static str]),
    Range(RangeInclusive<i64>),
    Custom(fn(&Value) -> Result<()>),
}

/// One field's declaration. `#[derive(Model)]` builds it, with a method for each option.
pub struct Attribute {
    pub(crate) name: &'static str,
    pub(crate) description: &'static str,
    pub(crate) shape: Shape,
    pub(crate) placement: Placement,
    /// The Rust type has a value for null.
    pub(crate) nullable: bool,
    pub(crate) optional: bool,
    pub(crate) computed: bool,
    pub(crate) volatile: bool,
    pub(crate) replace: bool,
    pub(crate) sensitive: bool,
    pub(crate) write_only: bool,
    pub(crate) local: bool,
    pub(crate) unrecorded: bool,
    pub(crate) default: Option<Value>,
    pub(crate) masked: Option<Value>,
    pub(crate) key: Option<&'static str>,
    pub(crate) max_items: Option<usize>,
    pub(crate) deprecated: Option<&'static str>,
    pub(crate) rules: Vec<Rule>,
    /// Parses and prints the value, which both checks it and strips its spelling.
    pub(super) canonical: fn(&Value) -> Result<Value>,
    /// Checks the known parts of a value.
    pub(crate) check_type: fn(&Value) -> Result<()>,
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

impl Attribute {
    pub(crate) fn is_block(&self) -> bool {
        self.placement != Placement::Argument
    }

    /// Whether the CLI knows it as a block.
    pub(crate) fn is_block_on_the_wire(&self) -> bool {
        matches!(self.placement, Placement::Block | Placement::BlockInList)
    }

    pub(crate) fn is_output(&self) -> bool {
        self.computed && !self.optional
    }

    pub(crate) fn is_required(&self) -> bool {
        !self.nullable && self.default.is_none() && !self.is_block()
    }

    /// Whether two values of a leaf mean the same, however they are spelled.
    pub(crate) fn means_the_same(&self, a: &Value, b: &Value) -> bool {
        if !a.is_wholly_known() || !b.is_wholly_known() {
            return false;
        }
        a == b || matches!(((self.canonical)(a), (self.canonical)(b)), (Ok(a), Ok(b)) if a == b)
    }

    /// The element of `others` that stands for the same thing as `element`, and its own step.
    pub(crate) fn counterpart<'a>(
        &self,
        step: Option<&Step>,
        element: &Value,
        others: &'a Value,
    ) -> Option<(Option<Step>, &'a Value)> {
        let Shape::Nested(nesting, _) = self.shape else { return None };
        nesting.elements(others).into_iter().find(|(other_step, other)| match self.key {
            Some(key) => element.get(key) == other.get(key),
            None => nesting != Nesting::Set && other_step.as_ref() == step,
        })
    }

    /// What the CLI sends when the user writes nothing: no blocks is an empty collection.
    pub(crate) fn absent(&self) -> Value {
        match self.shape {
            Shape::Nested(Nesting::List, _) if self.is_block_on_the_wire() => {
                Value::List(Vec::new())
            }
            Shape::Nested(Nesting::Set, _) if self.is_block() => Value::Set(Vec::new()),
            Shape::Nested(Nesting::Map, _) if self.is_block() => Value::Map([].into()),
            _ => Value::Null,
        }
    }
}
