//! Schemas as the CLI wants them.

use super::{Attribute, Nesting, Schema, Shape};
use crate::{Type, Unset, protocol as pb};

const MARKDOWN: i32 = pb::TextFormat::Markdown as i32;

/// Who sets an attribute, which also depends on what it lies in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Setter {
    User(Unset),
    /// It lies inside an output.
    Provider,
}

impl Setter {
    pub fn of(self, attribute: &Attribute) -> Self {
        match self {
            Self::User(_) if attribute.is_output() => Self::Provider,
            Self::User(_) if attribute.local || attribute.write_only => Self::User(Unset::Default),
            other => other,
        }
    }
}

pub fn schema(schema: &Schema, version: i64, unset: Unset) -> pb::Schema {
    let block = block(schema, schema.description.to_owned(), Setter::User(unset));
    pb::Schema { version, block: Some(block) }
}

fn block(schema: &Schema, description: String, setter: Setter) -> pb::Block {
    let mut wire = pb::Block { description, format: MARKDOWN, ..pb::Block::default() };
    for declared in &schema.attributes {
        match declared.shape {
            Shape::Nested(how, inner) if declared.is_block_on_the_wire() => {
                wire.blocks.push(pb::NestedBlock {
                    name: declared.name.into(),
                    block: Some(pb::Block {
                        deprecated: declared.deprecated.is_some(),
                        ..block(inner, declared.documentation(), setter.of(declared))
                    }),
                    nesting: nesting(how),
                    max_items: declared.max_items.map_or(0, |limit| limit as i64),
                })
            }
            _ => wire.attributes.push(attribute(declared, setter, false)),
        }
    }
    wire
}

fn attribute(declared: &Attribute, setter: Setter, in_write_only: bool) -> pb::Attribute {
    let setter = setter.of(declared);
    let write_only = in_write_only || declared.write_only;
    let (ty, nested) = match &declared.shape {
        Shape::Leaf(ty) => (ty.to_wire(), None),
        list if declared.is_block() => (list.ty().to_wire(), None),
        Shape::Nested(how, inner) => {
            let attributes = inner.attributes.iter().map(|a| attribute(a, setter, write_only));
            let nested =
                pb::NestedAttributes { attributes: attributes.collect(), nesting: nesting(*how) };
            (Vec::new(), Some(nested))
        }
    };
    let required = setter != Setter::Provider && declared.is_required();
    let planned_when_unset = declared.computed
        || declared.is_block()
        || declared.default.is_some()
        || setter != Setter::User(Unset::Default);
    pb::Attribute {
        name: declared.name.into(),
        r#type: ty,
        nested,
        description: declared.documentation(),
        format: MARKDOWN,
        required,
        optional: !required && setter != Setter::Provider,
        computed: !required && !write_only && planned_when_unset,
        sensitive: declared.sensitive,
        deprecated: declared.deprecated.is_some(),
        write_only,
    }
}

fn nesting(nesting: Nesting) -> i32 {
    i32::from(match nesting {
        Nesting::Single => pb::Nesting::Single,
        Nesting::List => pb::Nesting::List,
        Nesting::Set => pb::Nesting::Set,
        Nesting::Map => pb::Nesting::Map,
    })
}

pub fn function(parameters: &Schema, returns: &Type) -> pb::Function {
    let parameter = |declared: &Attribute| pb::Parameter {
        name: declared.name.into(),
        r#type: declared.shape.ty().to_wire(),
        nullable: !declared.is_required(),
        description: declared.documentation(),
        format: MARKDOWN,
    };
    pb::Function {
        parameters: parameters.attributes.iter().map(parameter).collect(),
        returns: Some(pb::Returns { r#type: returns.to_wire() }),
        summary: parameters.description.lines().next().unwrap_or_default().into(),
        description: parameters.description.into(),
        format: MARKDOWN,
    }
}
