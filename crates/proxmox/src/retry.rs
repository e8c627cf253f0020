use std::time::{Duration, Instant};

use slipway_wait::{Deadline, Wait};

use crate::{Error, Kind, Result};

/// How long a server may be out of reach before we stop trying: enough for its proxy to restart.
const PATIENCE: Duration = Duration::from_secs(20);

/// Decides whether to try again. The caller must be sure that doing so is safe, or look first.
pub struct Retry {
    wait: Wait,
    outage_since: Option<Instant>,
}

impl Retry {
    /// `what` completes the sentence "waiting for ...".
    pub fn new(deadline: &Deadline, what: impl Into<String>) -> Self {
        Self { wait: deadline.waiting_for(what), outage_since: None }
    }

    /// Pauses if the error may pass, and otherwise returns it.
    pub async fn after(&mut self, error: Error) -> Result<()> {
        match error.kind {
            Kind::Busy | Kind::Stale => self.outage_since = None,
            Kind::Unreachable | Kind::Uncertain
                if self.outage_since.get_or_insert_with(Instant::now).elapsed() < PATIENCE => {}
            _ => return Err(error),
        }
        Ok(self.wait.pause(error).await?)
    }

    /// Repeats a call that is safe to repeat.
    pub async fn run<T, F: Future<Output = Result<T>>>(
        mut self,
        call: impl Fn() -> F,
    ) -> Result<T> {
        loop {
            match call().await {
                Ok(done) => return Ok(done),
                Err(error) => self.after(error).await?,
            }
        }
    }
}
