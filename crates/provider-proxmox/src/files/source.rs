//! The place that a file comes from.

use std::time::{Duration, UNIX_EPOCH};

use slipway_api::{Error, Kind};
use slipway_images::{Source, SourceProbe};

/// A look at a file's source during a plan is short, and its failure changes nothing.
pub(super) const PROBE_LIMIT: Duration = Duration::from_secs(5);

/// A fault of the source must not pass for one of Proxmox.
pub(super) fn from_source(cause: Error) -> Error {
    cause.with_kind(Kind::Refused)
}

/// What tells that a source has changed, in the form in which bpg's provider stores it. What is not
/// known is `None` or empty.
#[derive(Default)]
pub(super) struct Fingerprint {
    pub size: Option<u64>,
    pub modified: String,
    pub tag: String,
}

impl Fingerprint {
    pub fn new(source: &Source, SourceProbe { size, modified, tag }: SourceProbe) -> Self {
        let age = modified.and_then(|at| at.duration_since(UNIX_EPOCH).ok());
        let tag = match source {
            Source::Path(_) => {
                age.zip(size).map(|(age, size)| format!("{:x}-{size:x}", age.as_secs()))
            }
            Source::Url(_) => tag.map(|tag| tag.split('"').nth(1).unwrap_or(&tag).to_owned()),
        };
        let modified =
            age.map(|age| humantime::format_rfc3339_seconds(UNIX_EPOCH + age).to_string());
        Self { size, modified: modified.unwrap_or_default(), tag: tag.unwrap_or_default() }
    }

    /// Only what is known on both sides counts.
    pub fn differs_from(&self, other: &Self) -> bool {
        let differs = |a: &str, b: &str| !a.is_empty() && !b.is_empty() && a != b;
        self.size.zip(other.size).is_some_and(|(a, b)| a != b)
            || differs(&self.modified, &other.modified)
            || differs(&self.tag, &other.tag)
    }
}
