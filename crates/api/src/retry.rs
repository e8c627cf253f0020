use std::time::Duration;

use slipway_wait::{Deadline, Wait};
use tokio::time::Instant;

use crate::{Error, Kind, Result};

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);

/// Decides whether to try again. The caller must be sure that doing so is safe, or look first.
///
/// Unless it is told otherwise, it retries every transient error until the deadline, at the pace
/// of a [`Wait`].
pub struct Retry {
    deadline: Deadline,
    wait: Wait,
    also: &'static [Kind],
    outage_limit: Duration,
    backoff_limit: Option<fn(Kind) -> Duration>,
    max_retries: Option<u32>,
    outage_since: Option<Instant>,
    count: u32,
}

impl Retry {
    /// `what` completes the sentence "waiting for ...".
    pub fn new(deadline: &Deadline, what: impl Into<String>) -> Self {
        Self {
            deadline: deadline.clone(),
            wait: deadline.waiting_for(what),
            also: &[],
            outage_limit: Duration::MAX,
            backoff_limit: None,
            max_retries: None,
            outage_since: None,
            count: 0,
        }
    }

    /// Retries these kinds too, as for a server that is still starting.
    pub fn also(self, kinds: &'static [Kind]) -> Self {
        Self { also: kinds, ..self }
    }

    /// Stops once the server has given no answer for this long.
    pub fn outage_limit(self, limit: Duration) -> Self {
        Self { outage_limit: limit, ..self }
    }

    /// For a server with a rate limit: doubles each pause, and obeys [`Error::retry_after`]. Stops
    /// when a pause would end after the deadline, or after the `limit` for that kind of error,
    /// which is counted from the first try.
    pub fn backoff(self, limit: fn(Kind) -> Duration) -> Self {
        Self { backoff_limit: Some(limit), ..self }
    }

    pub fn max_retries(self, most: Option<u32>) -> Self {
        Self { max_retries: most, ..self }
    }

    /// How many retries it has allowed.
    pub fn count(&self) -> u32 {
        self.count
    }

    /// Pauses if another try is due, and otherwise returns the error.
    pub async fn after(&mut self, error: Error) -> Result<()> {
        self.outage_since =
            error.is_outage().then(|| self.outage_since.unwrap_or_else(Instant::now));
        if !(error.is_transient() || self.also.contains(&error.kind))
            || self.outage_since.is_some_and(|since| since.elapsed() >= self.outage_limit)
            || self.max_retries.is_some_and(|most| self.count >= most)
        {
            return Err(error);
        }
        if let Some(limit) = self.backoff_limit {
            let backoff = (FIRST_BACKOFF * (1 << self.count.min(16))).min(LONGEST_BACKOFF);
            let pause = error.retry_after.unwrap_or_default().max(backoff);
            let left = limit(error.kind).saturating_sub(self.wait.elapsed());
            if pause >= left.min(self.deadline.remaining()) {
                return Err(error);
            }
            tracing::info!("trying again in {pause:?}: {error}");
            self.wait.pause_for(pause, error).await?;
        } else {
            self.wait.pause(error).await?;
        }
        self.count += 1;
        Ok(())
    }

    /// Repeats a call that is safe to repeat. A try that has begun runs to its end.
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

    /// Repeats a call that is safe to repeat, and abandons it at the deadline or at Ctrl-C.
    pub async fn race<T, F: Future<Output = Result<T>>>(
        mut self,
        call: impl Fn() -> F,
    ) -> Result<T> {
        loop {
            match self.wait.race(call()).await? {
                Ok(done) => return Ok(done),
                Err(error) => self.after(error).await?,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use slipway_wait::CancellationToken;
    use tokio::time::sleep;

    use super::*;

    fn retry(seconds: u64) -> Retry {
        Retry::new(&Deadline::new(Duration::from_secs(seconds), CancellationToken::new()), "it")
    }

    /// The kind of the last error, and the millisecond of each try. `fail` gets that time.
    async fn tries(retry: Retry, fail: impl Fn(u128) -> Error) -> (Kind, Vec<u128>) {
        let (start, times) = (Instant::now(), RefCell::new(Vec::new()));
        let call = || async {
            let now = start.elapsed().as_millis();
            times.borrow_mut().push(now);
            Err::<(), _>(fail(now))
        };
        (retry.run(call).await.unwrap_err().kind, times.take())
    }

    fn always(kind: Kind) -> impl Fn(u128) -> Error {
        move |_| Error::new(kind, "no")
    }

    #[tokio::test(start_paused = true)]
    async fn only_transient_and_named_kinds_are_retried() {
        assert_eq!(tries(retry(5), always(Kind::Missing)).await, (Kind::Missing, vec![0]));
        assert_eq!(tries(retry(5), always(Kind::Busy)).await.0, Kind::TimedOut);
        let patient = retry(5).also(&[Kind::Missing]);
        assert_eq!(tries(patient, always(Kind::Missing)).await.0, Kind::TimedOut);
    }

    #[tokio::test(start_paused = true)]
    async fn an_outage_is_counted_from_the_last_answer() {
        let fail = |now| {
            Error::new(
                if (15_000..30_000).contains(&now) { Kind::Busy } else { Kind::Unreachable },
                "no",
            )
        };
        let (kind, times) = tries(retry(600).outage_limit(Duration::from_secs(20)), fail).await;
        assert_eq!(kind, Kind::Unreachable);
        assert!((50_000..55_000).contains(times.last().unwrap()), "{times:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn backing_off_ends_with_the_servers_error_at_whichever_limit_comes_first() {
        let limit = |kind| Duration::from_secs(if kind == Kind::Unreachable { 1 } else { 120 });
        for (seconds, most, kind, expected) in [
            (600, None, Kind::Unreachable, vec![0, 100, 300, 700]),
            (2, None, Kind::Unavailable, vec![0, 100, 300, 700, 1500]),
            (600, Some(2), Kind::Unavailable, vec![0, 100, 300]),
        ] {
            let retry = retry(seconds).backoff(limit).max_retries(most);
            assert_eq!(tries(retry, always(kind)).await, (kind, expected));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn backing_off_waits_as_long_as_the_server_asks() {
        let fail = |_| {
            let mut error = Error::new(Kind::Unavailable, "slow down");
            error.retry_after = Some(Duration::from_secs(50));
            error
        };
        let retry = retry(600).backoff(|_| Duration::from_secs(120));
        assert_eq!(tries(retry, fail).await.1, [0, 50_000, 100_000]);
    }

    #[tokio::test(start_paused = true)]
    async fn an_interruption_names_the_last_error_with_or_without_backoff() {
        for backs_off in [false, true] {
            let cancel = CancellationToken::new();
            let retry = Retry::new(&Deadline::new(Duration::MAX, cancel.clone()), "a kubeconfig");
            let mut retry = if backs_off { retry.backoff(|_| Duration::MAX) } else { retry };
            cancel.cancel();
            let error = retry.after(Error::new(Kind::Busy, "no etcd")).await.unwrap_err();
            let wanted = "interrupted while waiting for a kubeconfig; last seen: no etcd";
            assert_eq!((error.kind, error.message.as_str()), (Kind::Cancelled, wanted));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_race_abandons_a_try() {
        let slow = || async {
            sleep(Duration::from_secs(9)).await;
            Ok(())
        };
        assert_eq!(retry(5).race(slow).await.unwrap_err().kind, Kind::TimedOut);
        retry(5).run(slow).await.unwrap();
    }
}
