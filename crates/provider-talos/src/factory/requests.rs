//! What the types' requests to the factory share.

use std::time::Duration;

/// The first request about a release makes the factory download its manifests.
pub const LIMIT: Duration = Duration::from_secs(120);

/// The factory answers anything else with a bare "internal server error".
pub fn release(version: String) -> Result<(), String> {
    if slipway_version::is_semver(&version) {
        return Ok(());
    }
    Err(format!(
        "{version:?} is not a release of Talos. Give all three numbers, as in \"v1.12.6\"."
    ))
}
