//! Private state: what a resource remembers without showing it to the user.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json};

/// A JSON object whose values are base64 of JSON. HashiCorp's two SDKs both accept that layout,
/// so state can move back to another provider. What that one left in it is kept untouched.
#[derive(Debug, Clone, Default)]
pub(crate) struct Private(Map<String, Json>);

impl Private {
    pub fn decode(bytes: &[u8]) -> Self {
        Self(serde_json::from_slice(bytes).unwrap_or_default())
    }

    pub fn encode(&self) -> Vec<u8> {
        if self.0.is_empty() { Vec::new() } else { Json::from(self.0.clone()).to_string().into() }
    }

    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        let encoded = self.0.get(&format!("slipway_{name}"))?.as_str()?;
        serde_json::from_slice(&BASE64_STANDARD.decode(encoded).ok()?).ok()
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(&format!("slipway_{name}"));
    }

    pub fn set(&mut self, name: &str, value: &impl Serialize) {
        let json = serde_json::to_vec(value).expect("private values are plain data");
        self.0.insert(format!("slipway_{name}"), BASE64_STANDARD.encode(json).into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peers_entries_survive_beside_ours() {
        let mut private = Private::decode(br#"{"schema_version":"1"}"#);
        private.set("seen", &[1, 2]);
        assert_eq!(private.encode(), br#"{"schema_version":"1","slipway_seen":"WzEsMl0="}"#);
        assert_eq!(Private::decode(&private.encode()).get("seen"), Some([1, 2]));
    }

    #[test]
    fn what_is_not_an_object_reads_as_empty() {
        for bytes in [&b""[..], b"null", b"\xff"] {
            assert_eq!(Private::decode(bytes).encode(), b"");
        }
    }
}
