//! What the simulator remembers of each request.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use crate::schema::{Schema, scalar};
use crate::{ApiError, Version};

/// A request that arrived over HTTPS.
#[derive(Clone)]
pub struct Request {
    pub method: String,
    /// Below `/api2/json`, as it was sent, without the query.
    pub path: String,
    /// From the query and the body.
    pub params: BTreeMap<String, Value>,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    /// 0 until it is answered, and for good if the reply was lost.
    pub status: u16,
}

impl Request {
    /// A parameter as text, whether it came in a form or in JSON.
    pub fn param(&self, name: &str) -> Option<String> {
        scalar(self.params.get(name)?)
    }

    pub fn is_task_poll(&self) -> bool {
        self.method == "GET" && self.path.contains("/tasks/")
    }

    /// Whether the route and the parameters pass the API schema of that version.
    pub fn check(&self, version: Version) -> Result<(), ApiError> {
        Schema::of(version).check(&self.method, &self.path, self.params.clone()).map(drop)
    }

    /// Panics unless it fits the API schemas of both versions.
    pub fn assert_valid(&self) {
        // The parameters of a request that was turned away at the door are never read.
        for version in [Version::V8, Version::V9].into_iter().filter(|_| self.status != 401) {
            if let Err(error) = self.check(version) {
                panic!("{self:?} breaks the schema of {version:?}: {error:?}");
            }
        }
    }
}

/// Values are left out, since some are passwords.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {:?} -> {}", self.method, self.path, self.params.keys(), self.status)
    }
}
