//! Text in a machine config.

use std::ops::Deref;

use serde::Deserialize;

/// A string for which, as in Talos, absent, null and empty are the same.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(from = "Option<String>")]
pub(crate) struct Text(String);

impl Text {
    pub fn given(&self) -> Option<&str> {
        Some(self.0.as_str()).filter(|text| !text.is_empty())
    }
}

impl From<Option<String>> for Text {
    fn from(text: Option<String>) -> Self {
        Self(text.unwrap_or_default())
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}
