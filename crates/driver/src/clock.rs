use std::sync::Arc;
use std::time::Duration;

use slipway_wait::Deadline;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

/// The paused clock jumps to the next timer whenever no task can run, even if a packet is on its
/// way. With a timer this short always pending, such a jump is harmless.
const TICK: Duration = Duration::from_millis(1);
/// No command or wait in a test takes longer.
const LIMIT: Duration = Duration::from_secs(20 * 60);

/// The runtime that a test's providers and simulators share.
#[derive(Clone)]
pub struct Clock(Arc<Runtime>);

impl Clock {
    /// Time passes only inside [`wait`](Self::wait), and only while every task waits. So every
    /// server must be a task of this runtime, and not a thread or a process.
    pub fn paused() -> Self {
        let runtime =
            Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
        runtime.spawn(async {
            loop {
                tokio::time::sleep(TICK).await;
            }
        });
        Self(Arc::new(runtime))
    }

    /// For real servers.
    pub fn real() -> Self {
        Self(Arc::new(Runtime::new().unwrap()))
    }

    #[track_caller]
    pub fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        self.0.block_on(async { tokio::time::timeout(LIMIT, work).await }).expect("it ends in time")
    }

    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.0.spawn(work)
    }
}

/// Waits up to two minutes for a condition.
pub async fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Deadline::new(Duration::from_secs(120), Default::default());
    let mut wait = deadline.waiting_for(what);
    while !holds() {
        wait.pause("not yet").await.unwrap();
    }
}
