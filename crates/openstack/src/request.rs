use std::path::{Path, PathBuf};

use reqwest::Method;
use serde_json::Value;

use crate::Service;

/// One call. Its body can hold secrets, so there is no `Debug`.
#[derive(Clone)]
pub struct Request {
    pub(crate) service: Service,
    pub(crate) method: Method,
    pub(crate) segments: Vec<String>,
    pub(crate) query: Vec<(String, String)>,
    pub(crate) body: Value,
    pub(crate) file: Option<PathBuf>,
    /// The microversion to ask for, if the cloud has it. 0 asks for none.
    pub(crate) best: u32,
    /// The oldest microversion that will do, and what needs it.
    pub(crate) least: (u32, &'static str),
}

impl Request {
    pub(crate) fn new(service: Service, path: &str, best: u32) -> Self {
        Self {
            service,
            method: Method::GET,
            segments: path.split('/').map(Into::into).collect(),
            query: Vec::new(),
            body: Value::Null,
            file: None,
            best,
            least: (0, ""),
        }
    }

    /// Adds one segment to the path, whatever characters it holds.
    pub fn join(mut self, segment: &str) -> Self {
        self.segments.push(segment.to_owned());
        self
    }

    /// Adds a filter, unless its value is empty.
    pub fn filter(mut self, name: &str, value: impl ToString) -> Self {
        let value = value.to_string();
        if !value.is_empty() {
            self.query.push((name.to_owned(), value));
        }
        self
    }

    pub fn post(self, body: Value) -> Self {
        Self { method: Method::POST, body, ..self }
    }

    pub fn put(self, body: Value) -> Self {
        Self { method: Method::PUT, body, ..self }
    }

    /// Sends a JSON patch, as Glance takes it.
    pub fn patch(self, body: Value) -> Self {
        Self { method: Method::PATCH, body, ..self }
    }

    pub fn delete(self) -> Self {
        Self { method: Method::DELETE, ..self }
    }

    pub fn upload(self, file: &Path) -> Self {
        Self { method: Method::PUT, file: Some(file.to_owned()), ..self }
    }

    /// Asks for a newer microversion, and makes do with less.
    pub fn prefers(self, minor: u32) -> Self {
        Self { best: self.best.max(minor), ..self }
    }

    /// Fails on a cloud without this microversion, naming `feature`.
    pub fn needs(self, minor: u32, feature: &'static str) -> Self {
        Self { least: self.least.max((minor, feature)), ..self.prefers(minor) }
    }
}
