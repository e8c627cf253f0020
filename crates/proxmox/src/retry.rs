use std::time::Duration;

use slipway_api::Retry;
use slipway_wait::Deadline;

/// How long a server may be out of reach before we stop trying: enough for its proxy to restart.
const OUTAGE_LIMIT: Duration = Duration::from_secs(20);

/// The retries of a call to Proxmox. `what` completes the sentence "waiting for ...".
pub fn retry(deadline: &Deadline, what: impl Into<String>) -> Retry {
    Retry::new(deadline, what).outage_limit(OUTAGE_LIMIT)
}
