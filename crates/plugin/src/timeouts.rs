use std::time::Duration;

use crate::Model;

/// How long each operation may take.
#[derive(Model, Clone, Default)]
pub struct Timeouts {
    /// How long creating it may take, such as `"30m"`.
    pub create: Option<Duration>,
    /// How long changing it may take, such as `"30m"`.
    pub update: Option<Duration>,
    /// How long deleting it may take, such as `"30m"`.
    pub delete: Option<Duration>,
}
