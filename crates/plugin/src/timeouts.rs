use std::time::Duration;

use crate::Model;

/// How long each operation may take.
#[derive(Model, Clone, Default)]
pub struct Timeouts {
    /// How long creating the resource may take, as a duration such as `"30m"` or `"1h30m"`.
    pub create: Option<Duration>,
    /// How long updating the resource may take, as a duration such as `"30m"` or `"1h30m"`.
    pub update: Option<Duration>,
    /// How long deleting the resource may take, as a duration such as `"30m"` or `"1h30m"`.
    pub delete: Option<Duration>,
}
