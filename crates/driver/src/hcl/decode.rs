//! A block's body, as an object of its schema.

use hcl_edit::structure::{Body, Structure};
use slipway_plugin::Value;
use slipway_plugin::protocol::Nesting;

use super::Bindings;
use crate::schema::{Block, Member, MemberShape, map_objects};
use crate::values::{Checked, convert, object, sorted_set};

pub fn decode(block: &Block, body: &Body, scope: &Bindings<'_>) -> Checked<Value> {
    if let Some(name) =
        body.iter().map(name_of).find(|name| block.0.iter().all(|m| m.name != *name))
    {
        return Err(format!("Unsupported argument or block: \"{name}\" is not expected here"));
    }
    object(block.0.iter().map(|member| {
        let value = decode_member(member, body, scope);
        (&member.name, value.map_err(|cause| format!("{}: {cause}", member.name)))
    }))
}

fn name_of(structure: &Structure) -> &str {
    match structure {
        Structure::Attribute(attribute) => attribute.key.as_str(),
        Structure::Block(block) if block.has_ident("dynamic") => block.labels[0].as_str(),
        Structure::Block(block) => block.ident.as_str(),
    }
}

fn decode_member(member: &Member, body: &Body, scope: &Bindings<'_>) -> Checked<Value> {
    let has_blocks = body.iter().any(|it| it.is_block() && name_of(it) == member.name);
    match (&member.shape, body.get_attribute(&member.name)) {
        (MemberShape::Nested(nesting, inner), None) if member.is_block => {
            decode_blocks(member, *nesting, inner, body, scope)
        }
        (MemberShape::Leaf(ty), None) if has_blocks => {
            let (nesting, inner) = Block::in_place_of(ty).ok_or("Unsupported block type")?;
            decode_blocks(member, nesting, &inner, body, scope)
        }
        _ if has_blocks => Err("Unsupported block type".into()),
        _ if member.is_block => Err("Unsupported argument".into()),
        (_, Some(written)) => conform(member, &scope.eval(&written.value)?),
        (_, None) => conform(member, &Value::Null),
    }
}

fn conform(member: &Member, value: &Value) -> Checked<Value> {
    match &member.shape {
        _ if member.is_required && value.is_null() => Err("Missing required argument".into()),
        _ if !member.is_configurable && !value.is_null() => Err("It is read-only".into()),
        MemberShape::Leaf(ty) => convert(value, ty),
        // Terraform drops the attributes that the schema lacks.
        MemberShape::Nested(nesting, inner) => {
            map_objects(*nesting, value, |element| match element {
                Value::Map(_) => object(inner.0.iter().map(|field| {
                    let value = element.get(&field.name);
                    let value = if field.is_configurable {
                        conform(field, value)
                    } else {
                        convert(value, &field.ty())
                    };
                    (&field.name, value.map_err(|cause| format!("{}: {cause}", field.name)))
                })),
                Value::Null | Value::Unknown => Ok(element.clone()),
                _ => Err("an object is required".into()),
            })
        }
    }
}

fn decode_blocks(
    member: &Member,
    nesting: Nesting,
    inner: &Block,
    body: &Body,
    scope: &Bindings<'_>,
) -> Checked<Value> {
    let mut elements = Vec::new();
    for block in body.iter().filter(|it| name_of(it) == member.name).filter_map(Structure::as_block)
    {
        if !block.has_ident("dynamic") {
            elements.push(decode(inner, &block.body, scope)?);
            continue;
        }
        let content = &block.body.get_blocks("content").next().unwrap().body;
        match scope.pairs(&block.body.get_attribute("for_each").unwrap().value)? {
            Some(pairs) => {
                for pair in pairs {
                    elements.push(decode(inner, content, &scope.bind_pair(&member.name, pair))?);
                }
            }
            None if member.is_block => return Ok(Value::Unknown),
            // In a list of objects, one element stands for any number.
            None => elements.push(object(inner.0.iter().map(|field| {
                let is_set = content.iter().any(|it| name_of(it) == field.name);
                (&field.name, Ok(if is_set { Value::Unknown } else { Value::Null }))
            }))?),
        }
    }
    let limit = if nesting == Nesting::Single { Some(1) } else { member.max_items };
    match nesting {
        _ if limit.is_some_and(|limit| elements.len() > limit) => Err("Too many blocks".into()),
        Nesting::Single => Ok(elements.pop().unwrap_or_default()),
        Nesting::List => Ok(Value::List(elements)),
        Nesting::Set => Ok(sorted_set(elements)),
        _ => panic!("the driver has no labelled blocks; use a real CLI"),
    }
}
