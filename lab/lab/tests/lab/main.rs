//! The lab as a library and as a program.

mod guests;
mod program;

use std::time::Duration;

const SLIPWAY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/slipway");
const DEADLINE: Duration = Duration::from_secs(120);

async fn eventually(what: &str, holds: impl Fn() -> bool) {
    let polling = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(DEADLINE, polling).await.expect(what);
}
