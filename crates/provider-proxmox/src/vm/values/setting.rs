//! Numbers, flags, words and lists, as they stand in a config.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use slipway_plugin::{Diagnostic, Field, Parsed, Result, Shape, Value};
use slipway_proxmox_vm::config::{is_on, split_list};

/// The default of a list.
pub const EMPTY: Value = Value::List(Vec::new());

/// A value as it stands in a VM's config.
pub(crate) trait Setting: Sized + PartialEq {
    fn parse(text: &str) -> Option<Self>;
    fn print(&self) -> String;
}

macro_rules! spelled_as_in_rust {
    ($($ty:ty),*) => {$(
        impl Setting for $ty {
            fn parse(text: &str) -> Option<Self> {
                text.parse().ok()
            }

            fn print(&self) -> String {
                self.to_string()
            }
        }
    )*};
}

spelled_as_in_rust!(String, u32, i64, f64);

impl<T: FromStr + fmt::Display + PartialEq> Setting for Parsed<T> {
    fn parse(text: &str) -> Option<Self> {
        text.parse().ok().map(Self)
    }

    fn print(&self) -> String {
        self.to_string()
    }
}

impl Setting for bool {
    fn parse(text: &str) -> Option<Self> {
        Some(is_on(text))
    }

    fn print(&self) -> String {
        u8::from(*self).to_string()
    }
}

/// Text that goes into a property string, where a comma would start another property.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Word(String);

impl From<&str> for Word {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl Deref for Word {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Field for Word {
    fn shape() -> Shape {
        String::shape()
    }

    fn decode(value: &Value) -> Result<Self> {
        let text = String::decode(value)?;
        if text.contains(|c: char| c == ',' || c.is_control()) {
            let detail =
                format!("{text:?} holds a comma or a line break, which Proxmox cannot store here.");
            return Err(Diagnostic::invalid(detail));
        }
        Ok(Self(text))
    }

    fn encode(&self) -> Value {
        self.0.encode()
    }
}

impl Setting for Word {
    fn parse(text: &str) -> Option<Self> {
        Some(text.into())
    }

    fn print(&self) -> String {
        self.0.clone()
    }
}

/// The text of an optional field, unless it is unset or empty.
pub fn given<T: Deref<Target = str>>(field: &Option<T>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}

/// What is [`given`], as a string of its own.
pub fn owned<T: Deref<Target = str>>(field: &Option<T>) -> Option<String> {
    given(field).map(str::to_owned)
}

impl Setting for Vec<Word> {
    fn parse(text: &str) -> Option<Self> {
        Some(split_list(text).map(Word::from).collect())
    }

    fn print(&self) -> String {
        self.iter().map(|word| &**word).collect::<Vec<_>>().join(";")
    }
}

/// A check for lists that Proxmox stores as one string.
pub fn no_blank_items(items: Vec<Word>) -> Result<(), String> {
    match items.iter().any(|item| split_list(item).next().is_none()) {
        true => Err("An element is empty.".into()),
        false => Ok(()),
    }
}

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Proxmox wants `%20` for a space here, and never `+`.
pub fn percent_encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

pub fn percent_decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
