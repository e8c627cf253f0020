//! A type's schema, as the CLI knows it from the wire.

use slipway_plugin::protocol::{self, Nesting};
use slipway_plugin::{Type, Value};

use crate::values::{Checked, object, sorted_set};

/// The attributes and blocks of one object.
pub struct Block(pub Vec<Member>);

pub struct Member {
    pub name: String,
    pub shape: MemberShape,
    pub is_block: bool,
    pub is_required: bool,
    pub is_configurable: bool,
    pub is_computed: bool,
    pub is_write_only: bool,
    pub max_items: Option<usize>,
}

pub enum MemberShape {
    Leaf(Type),
    Nested(Nesting, Block),
}

impl Block {
    pub fn of(wire: &protocol::Block) -> Self {
        let blocks = wire.blocks.iter().map(|nested| Member {
            name: nested.name.clone(),
            shape: MemberShape::Nested(nested.nesting(), Self::of(nested.block.as_ref().unwrap())),
            is_block: true,
            is_required: false,
            is_configurable: true,
            is_computed: false,
            is_write_only: false,
            max_items: Some(nested.max_items as usize).filter(|limit| *limit > 0),
        });
        Self(wire.attributes.iter().map(Member::of).chain(blocks).collect())
    }

    /// The blocks that HCL allows in place of a list of objects.
    pub fn in_place_of(ty: &Type) -> Option<(Nesting, Self)> {
        let (nesting, element) = match ty {
            Type::List(element) => (Nesting::List, element),
            Type::Set(element) => (Nesting::Set, element),
            _ => return None,
        };
        let Type::Object(types) = &**element else { return None };
        let optional = |(name, ty): (&String, &Type)| {
            let (name, r#type) = (name.clone(), ty.to_json().to_string().into());
            Member::of(&protocol::Attribute { name, r#type, optional: true, ..Default::default() })
        };
        Some((nesting, Self(types.iter().map(optional).collect())))
    }

    pub fn ty(&self) -> Type {
        Type::Object(self.0.iter().map(|member| (member.name.clone(), member.ty())).collect())
    }

    /// Rewrites each member of a known object at every depth, children first.
    pub fn rewrite(&self, value: &Value, change: &impl Fn(&Member, Value) -> Value) -> Value {
        if !matches!(value, Value::Map(_)) {
            return value.clone();
        }
        let field = |member: &Member| {
            let value = value.get(&member.name);
            let value = match &member.shape {
                MemberShape::Leaf(_) => value.clone(),
                MemberShape::Nested(nesting, inner) => {
                    map_objects(*nesting, value, |it| Ok(inner.rewrite(it, change))).unwrap()
                }
            };
            (member.name.clone(), change(member, value))
        };
        Value::Map(self.0.iter().map(field).collect())
    }
}

impl Member {
    fn of(wire: &protocol::Attribute) -> Self {
        let shape = match &wire.nested {
            Some(nested) => MemberShape::Nested(
                nested.nesting(),
                Block(nested.attributes.iter().map(Self::of).collect()),
            ),
            None => {
                MemberShape::Leaf(Type::from_wire(&wire.r#type).expect("the type is well formed"))
            }
        };
        Self {
            name: wire.name.clone(),
            shape,
            is_block: false,
            is_required: wire.required,
            is_configurable: wire.required || wire.optional,
            is_computed: wire.computed,
            is_write_only: wire.write_only,
            max_items: None,
        }
    }

    pub fn ty(&self) -> Type {
        match &self.shape {
            MemberShape::Leaf(ty) => ty.clone(),
            MemberShape::Nested(Nesting::List, inner) => Type::List(Box::new(inner.ty())),
            MemberShape::Nested(Nesting::Set, inner) => Type::Set(Box::new(inner.ty())),
            MemberShape::Nested(Nesting::Map, inner) => Type::Map(Box::new(inner.ty())),
            MemberShape::Nested(_, inner) => inner.ty(),
        }
    }
}

/// Replaces each object of a nested value, and gives the collection the kind that `nesting` names.
pub fn map_objects(
    nesting: Nesting,
    value: &Value,
    change: impl Fn(&Value) -> Checked<Value>,
) -> Checked<Value> {
    let items = || value.items().iter().map(&change).collect::<Checked<Vec<_>>>();
    match (nesting, value) {
        (_, Value::Null | Value::Unknown) => Ok(value.clone()),
        (Nesting::Single, _) => change(value),
        (Nesting::List, Value::List(_) | Value::Set(_)) => items().map(Value::List),
        (Nesting::Set, Value::List(_) | Value::Set(_)) => items().map(sorted_set),
        (Nesting::Map, Value::Map(map)) => object(map.iter().map(|(key, it)| (key, change(it)))),
        _ => Err(format!("a {nesting:?} of objects is required")),
    }
}
