//! When an exported certificate is issued anew.

use std::time::{Duration, SystemTime};

pub const USUAL_WINDOW: Duration = Duration::from_secs(30 * 24 * 3600);

/// Whether a PEM certificate ends within `window`, or cannot be read. The window is at most the
/// last third of its life, so that a short-lived one does not change in every plan.
pub fn is_due(certificate: &str, window: Duration) -> bool {
    let Ok((start, end)) = crate::certificate_validity(certificate) else {
        return true;
    };
    let left = end.duration_since(SystemTime::now()).unwrap_or_default();
    left <= window.min(end.duration_since(start).unwrap_or_default() / 3)
}
