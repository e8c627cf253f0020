//! Waiting that ends: every wait has a deadline, obeys Ctrl-C, and can say what it last saw.

use std::fmt::Display;
use std::time::Duration;

use tokio::time::Instant;
pub use tokio_util::sync::CancellationToken;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// Keeps `Instant` arithmetic from overflowing on an absurd timeout.
const LONGEST_LIMIT: Duration = Duration::from_secs(365 * 24 * 3600);

/// Why a wait ended without what it waited for.
#[derive(Debug, Clone, thiserror::Error)]
pub enum GaveUp {
    #[error("gave up after {} waiting for {what}; last seen: {last_seen}", humantime::format_duration(*limit))]
    Expired { what: String, last_seen: String, limit: Duration },
    #[error("interrupted while waiting for {what}{}", last_seen_clause(last_seen))]
    Cancelled { what: String, last_seen: Option<String> },
}

fn last_seen_clause(seen: &Option<String>) -> String {
    seen.as_ref().map(|seen| format!("; last seen: {seen}")).unwrap_or_default()
}

/// The time that one operation may take, shared by all of its waits.
#[derive(Debug, Clone)]
pub struct Deadline {
    at: Instant,
    limit: Duration,
    cancel: CancellationToken,
}

impl Deadline {
    pub fn new(limit: Duration, cancel: CancellationToken) -> Self {
        Self { at: Instant::now() + limit.min(LONGEST_LIMIT), limit, cancel }
    }

    /// A deadline for one step: after `limit`, or at this deadline if that comes first.
    pub fn within(&self, limit: Duration) -> Self {
        let step = Self::new(limit, self.cancel.clone());
        if step.at < self.at { step } else { self.clone() }
    }

    /// The same limit, counted from now.
    pub fn renewed(&self) -> Self {
        Self::new(self.limit, self.cancel.clone())
    }

    pub fn remaining(&self) -> Duration {
        self.at.saturating_duration_since(Instant::now())
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancel.is_cancelled()
    }

    /// Starts a polling loop. `what` completes the sentence "waiting for ...".
    pub fn waiting_for(&self, what: impl Into<String>) -> Wait {
        let what = what.into();
        Wait { deadline: self.clone(), what, last_seen: None, started: Instant::now() }
    }

    /// Runs work that is safe to abandon, such as a read or queueing for a lock.
    pub async fn race<T>(&self, what: &str, work: impl Future<Output = T>) -> Result<T, GaveUp> {
        self.waiting_for(what).race(work).await
    }
}

/// One polling loop: look, and [`pause`](Wait::pause) if it is not there yet.
#[derive(Debug)]
pub struct Wait {
    deadline: Deadline,
    what: String,
    last_seen: Option<String>,
    started: Instant,
}

impl Wait {
    /// Sleeps before the next look. The pause grows with the time already waited, so the end of
    /// a wait is noticed at most a tenth late.
    pub async fn pause(&mut self, seen: impl Display) -> Result<(), GaveUp> {
        self.pause_for((self.elapsed() / 10).clamp(FIRST_PAUSE, LONGEST_PAUSE), seen).await
    }

    /// Like [`pause`](Self::pause), for a caller that sets its own pace.
    pub async fn pause_for(&mut self, pause: Duration, seen: impl Display) -> Result<(), GaveUp> {
        let seen = seen.to_string();
        if self.last_seen.as_ref() != Some(&seen) {
            tracing::info!("waiting for {}: {seen}", self.what);
            self.last_seen = Some(seen);
        }
        self.race(tokio::time::sleep(pause)).await
    }

    /// Runs one look, unless the deadline or Ctrl-C comes first.
    pub async fn race<T>(&self, work: impl Future<Output = T>) -> Result<T, GaveUp> {
        tokio::select! {
            biased;
            () = self.deadline.cancel.cancelled() => Err(GaveUp::Cancelled {
                what: self.what.clone(),
                last_seen: self.last_seen.clone(),
            }),
            () = tokio::time::sleep_until(self.deadline.at) => Err(GaveUp::Expired {
                what: self.what.clone(),
                last_seen: self.last_seen.clone().unwrap_or_else(|| "no answer".into()),
                limit: self.deadline.limit,
            }),
            done = work => Ok(done),
        }
    }

    /// Goes on under another deadline.
    pub fn extend_to(&mut self, deadline: &Deadline) {
        self.deadline = deadline.clone();
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn expiry_names_the_wait_and_the_last_observation() {
        let deadline = Deadline::new(Duration::from_secs(60), CancellationToken::new());
        let mut wait = deadline.waiting_for("etcd");
        let mut looks = 0;
        let error = loop {
            looks += 1;
            if let Err(error) = wait.pause(if looks < 3 { "Waiting" } else { "Preparing" }).await {
                break error;
            }
        };
        assert_eq!(error.to_string(), "gave up after 1m waiting for etcd; last seen: Preparing");
        assert_eq!(wait.elapsed(), Duration::from_secs(60));
        assert!((50..80).contains(&looks), "polling must back off, but looked {looks} times");
    }

    #[tokio::test(start_paused = true)]
    async fn cancelling_ends_a_wait_at_once() {
        let cancel = CancellationToken::new();
        let deadline = Deadline::new(Duration::MAX, cancel.clone());
        cancel.cancel();
        let error = deadline.race("a lock", std::future::pending::<()>()).await.unwrap_err();
        assert_eq!(error.to_string(), "interrupted while waiting for a lock");
    }

    #[tokio::test(start_paused = true)]
    async fn an_interrupted_wait_says_what_it_last_saw() {
        let cancel = CancellationToken::new();
        let mut wait = Deadline::new(Duration::MAX, cancel.clone()).waiting_for("etcd");
        wait.pause("Preparing").await.unwrap();
        cancel.cancel();
        let error = wait.race(std::future::pending::<()>()).await.unwrap_err();
        assert_eq!(error.to_string(), "interrupted while waiting for etcd; last seen: Preparing");
    }

    #[tokio::test(start_paused = true)]
    async fn a_step_never_outlives_its_operation() {
        let deadline = Deadline::new(Duration::from_secs(5), CancellationToken::new());
        assert_eq!(deadline.within(Duration::from_secs(9)).remaining(), Duration::from_secs(5));
        assert_eq!(deadline.within(Duration::from_secs(2)).remaining(), Duration::from_secs(2));
    }
}
