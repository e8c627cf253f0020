use serde_json::{Value as Json, json};
use slipway_plugin::protocol::{self, Nesting};
use slipway_plugin::{Type, Value};

use super::*;
use crate::schema::Block;
use crate::values::from_json;

/// `plain` is optional, `chosen` is also computed, `secret` is write-only, and `part` is a list of
/// blocks with the same three.
fn schema() -> Block {
    let attributes = ["plain", "chosen", "secret"].map(|name| protocol::Attribute {
        name: name.into(),
        r#type: Type::String.to_json().to_string().into(),
        optional: true,
        computed: name == "chosen",
        write_only: name == "secret",
        ..Default::default()
    });
    let inner = protocol::Block { attributes: attributes.into(), ..Default::default() };
    let (name, nesting) = ("part".into(), Nesting::List.into());
    let part = protocol::NestedBlock { name, nesting, block: Some(inner.clone()), max_items: 0 };
    Block::of(&protocol::Block { blocks: vec![part], ..inner })
}

fn follows([prior, config, planned]: [Json; 3]) -> bool {
    let values = [prior, config, planned].map(|it| from_json(&it));
    follows_configuration(&schema(), values.each_ref(), "").is_ok()
}

#[test]
fn a_planned_value_is_the_configured_or_the_prior_one_unless_it_is_computed() {
    let plain = |text: &str| json!({ "plain": text });
    assert!(follows([plain("A"), plain("a"), plain("A")]));
    assert!(follows([json!(null), json!({}), json!({ "chosen": "x" })]));
    assert!(!follows([plain("A"), plain("a"), plain("b")]));
    assert!(!follows([plain("A"), json!({}), plain("A")]));
    assert!(!follows([json!({}), plain("a"), json!({})]));
    assert!(!follows([json!({}), json!({ "chosen": "a" }), json!({ "chosen": "b" })]));
}

#[test]
fn blocks_are_neither_added_nor_changed() {
    let parts = |parts: Json| json!({ "part": parts });
    let one = parts(json!([{ "plain": "a" }]));
    assert!(follows([json!(null), one.clone(), parts(json!([{ "plain": "a", "chosen": "x" }]))]));
    assert!(!follows([one.clone(), parts(json!([])), one.clone()]));
    assert!(!follows([json!(null), one, parts(json!([{ "plain": "b" }]))]));
}

#[test]
fn a_write_only_value_is_refused_at_any_depth() {
    let object = |secret: Json, part: Json| json!({ "plain": "a", "chosen": null, "secret": secret, "part": part });
    let hides = |json| hides_write_only(&schema(), &from_json(&json)).is_ok();
    assert!(hides(object(json!(null), json!([]))));
    assert!(!hides(object(json!("s"), json!([]))));
    assert!(!hides(object(json!(null), json!([{ "plain": null, "chosen": null, "secret": "s" }]))));
}

#[test]
fn only_what_was_unknown_may_differ_from_the_plan() {
    let [a, b] = ["a", "b"].map(Value::from);
    let keeps = |planned, actual| keeps_promise(&planned, &actual, "").is_ok();
    let list = |items: &[&Value]| Value::List(items.iter().copied().cloned().collect());
    let set = |items: &[&Value]| Value::Set(list(items).items().into());
    assert!(keeps(list(&[&a, &Value::Unknown]), list(&[&a, &b])));
    assert!(keeps(set(&[&a, &Value::Unknown]), set(&[&a])));
    assert!(!keeps(list(&[&a, &Value::Unknown]), list(&[&a])));
    assert!(!keeps(list(&[&a, &b]), list(&[&b, &a])));
    assert!(!keeps(set(&[&a]), set(&[&a, &b])));
    assert!(!keeps(Value::Null, a));
}
