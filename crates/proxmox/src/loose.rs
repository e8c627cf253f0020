//! The JSON type of a value varies with the key and the server's version, so accept them all.

use std::str::FromStr;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        Value::Bool(flag) => Some(u8::from(*flag).to_string()),
        _ => None,
    }
}

pub fn optional<'de, D: Deserializer<'de>, T: FromStr>(from: D) -> Result<Option<T>, D::Error> {
    Ok(as_text(&Value::deserialize(from)?).and_then(|text| text.parse().ok()))
}

pub fn parsed<'de, D: Deserializer<'de>, T: FromStr + Default>(from: D) -> Result<T, D::Error> {
    optional(from).map(Option::unwrap_or_default)
}

pub fn flag<'de, D: Deserializer<'de>>(from: D) -> Result<bool, D::Error> {
    parsed::<D, u8>(from).map(|number| number != 0)
}
