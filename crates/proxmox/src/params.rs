use std::collections::BTreeMap;
use std::fmt::Display;

/// The parameters of a call. They can hold secrets, so there is no `Debug`.
#[derive(Clone, Default, serde::Serialize)]
pub struct Params(BTreeMap<String, String>);

impl Params {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn with(mut self, name: &str, value: impl Display) -> Self {
        self.0.insert(name.to_owned(), value.to_string());
        self
    }

    pub fn maybe(self, name: &str, value: Option<impl Display>) -> Self {
        value.into_iter().fold(self, |params, value| params.with(name, value))
    }

    /// A form takes only 0 and 1 for a boolean.
    pub fn flag(self, name: &str, value: bool) -> Self {
        self.with(name, u8::from(value))
    }
}
