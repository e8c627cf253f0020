//! Time for simulators that may run on Tokio's paused clock.

use std::sync::{LazyLock, mpsc};
use std::time::{Instant, SystemTime};

/// The time of day. It advances with Tokio's clock, so that uptimes agree with a client's timers.
pub fn now() -> SystemTime {
    static ORIGIN: LazyLock<(SystemTime, Instant)> =
        LazyLock::new(|| (SystemTime::now(), Instant::now()));
    let (time, origin) = *ORIGIN;
    let instant = tokio::time::Instant::now().into_std();
    // A clock that was paused before the first call is behind the origin.
    time + instant.saturating_duration_since(origin) - origin.saturating_duration_since(instant)
}

/// Keeps a paused clock from jumping ahead while `work` waits for another process.
pub async fn hold<T>(work: impl Future<Output = T>) -> T {
    // Tokio does not advance a paused clock while a blocking task runs.
    let (_working, ended) = mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || ended.recv());
    work.await
}
