//! The versions of a machine's resources.

use std::collections::HashMap;
use std::time::SystemTime;

use serde_json::Value;

/// What each resource said when it was last looked at, by type and ID.
pub(crate) type Versions = HashMap<(&'static str, String), Version>;

pub(crate) struct Version {
    pub number: u64,
    pub spec: Value,
    pub created: SystemTime,
    pub updated: SystemTime,
}
