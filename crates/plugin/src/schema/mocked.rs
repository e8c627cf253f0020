//! Lets `tofu test` and `terraform test` mock a provider.
//!
//! The CLIs fill a mocked provider's outputs with random words, and still have the real provider
//! validate each configuration and open each state that holds them. So those two calls pass over an
//! invalid value that looks like such a word. A plan or a read, which no mock reaches, refuses it.

use super::{Schema, Shape, validate};
use crate::{Result, Value};

/// `object`, with each invalid value that may be a mock's made unknown.
pub fn hide(schema: &Schema, object: &Value) -> Value {
    schema.transform(object, &|attribute, value| {
        let is_mocked = matches!(attribute.shape, Shape::Leaf(_))
            && has_random_word(&value)
            && validate::check(attribute, &value).is_err();
        if is_mocked { Value::Unknown } else { value }
    })
}

pub fn is_in(schema: &Schema, object: &Value) -> bool {
    hide(schema, object) != schema.transform(object, &|_, value| value)
}

/// The error that validation has passed over.
pub fn refuse(schema: &Schema, config: &Value) -> Result<()> {
    if !is_in(schema, config) {
        return Ok(());
    }
    validate::configuration(schema, config).into_iter().find(|it| it.is_error).map_or(Ok(()), Err)
}

/// Terraform's words have 8 characters. OpenTofu's have 4 to 16 and nearly always a capital, which
/// a typing mistake seldom has.
fn has_random_word(value: &Value) -> bool {
    match value {
        Value::String(text) => {
            let has_capital = text.bytes().any(|it| it.is_ascii_uppercase());
            text.bytes().all(|it| it.is_ascii_alphanumeric())
                && (text.len() == 8 || has_capital && (4..=16).contains(&text.len()))
        }
        Value::Map(entries) => entries.values().any(has_random_word),
        other => other.items().iter().any(has_random_word),
    }
}
