//! The calls of one operation: retried, paged, and waited for.

use std::fmt::Display;
use std::time::Duration;

use futures_util::FutureExt;
use slipway_api::{Kind, Result, Retry};
use slipway_wait::{Deadline, Wait};
use tokio::time::sleep;

use crate::{Collection, Object, OpenStackClient, Request, failure};

/// How long transient faults may last. A closed port is more often a wrong address.
const RETRY_LIMIT: Duration = Duration::from_secs(120);
const RETRY_LIMIT_WHILE_UNREACHABLE: Duration = Duration::from_secs(8);
/// How long a create may still be on its way after its reply has failed to come.
const LATE_CREATE_LIMIT: Duration = Duration::from_secs(5);
const LATE_CREATE_LIMIT_AFTER_TIMEOUT: Duration = Duration::from_secs(60);
/// Each look costs a cloud real work, and counts against its rate limit.
const FIRST_POLL: Duration = Duration::from_millis(100);
const STEADY_POLL: Duration = Duration::from_millis(300);

#[derive(Clone)]
pub struct Scope<'a> {
    client: &'a OpenStackClient,
    pub region: String,
    pub deadline: Deadline,
}

/// A polling loop whose pauses grow.
pub struct Poll {
    wait: Wait,
    extra: Duration,
}

impl Poll {
    pub async fn pause(&mut self, seen: impl Display) -> Result<()> {
        self.wait.pause(seen).await?;
        self.wait.race(sleep(self.extra)).await?;
        self.extra = (self.extra * 2).min(STEADY_POLL);
        Ok(())
    }

    pub fn elapsed(&self) -> Duration {
        self.wait.elapsed()
    }
}

impl<'a> Scope<'a> {
    /// An empty `region` stands for the client's.
    pub fn new(client: &'a OpenStackClient, region: &str, deadline: Deadline) -> Self {
        let region = if region.is_empty() { client.region() } else { region };
        Self { client, region: region.to_owned(), deadline }
    }

    /// `what` completes the sentence "waiting for ...".
    pub fn poll(&self, what: impl Into<String>) -> Poll {
        Poll { wait: self.deadline.waiting_for(what), extra: FIRST_POLL }
    }

    fn retry(&self) -> Retry {
        let limit = |kind| match kind {
            Kind::Unreachable => RETRY_LIMIT_WHILE_UNREACHABLE,
            _ => RETRY_LIMIT,
        };
        Retry::new(&self.deadline, "a response from OpenStack")
            .backoff(limit)
            .max_retries(self.client.tuning.max_retries)
    }

    /// The project that the credentials are for, with its `id` and `name`.
    pub async fn project(&self) -> Result<Object> {
        Ok(self.retry().race(|| self.client.session(None).boxed()).await?.project.clone())
    }

    /// Makes a call that is safe to repeat.
    pub async fn call(&self, request: Request) -> Result<Object> {
        Ok(self.retry().race(|| self.client.send(&self.region, &request).boxed()).await?.body)
    }

    /// Like [`call`](Self::call), but an object that does not exist is no error.
    pub async fn try_call(&self, request: Request) -> Result<Option<Object>> {
        match self.call(request).await {
            Err(error) if error.kind == Kind::Missing => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Makes a call that is not safe to repeat. It is retried only while it was certainly not
    /// carried out, so the caller must look at the object after [`Kind::Uncertain`].
    pub async fn call_once(&self, request: &Request) -> Result<Object> {
        let mut retry = self.retry();
        loop {
            match self.client.send(&self.region, request).boxed().await {
                Ok(reply) => return Ok(reply.body),
                Err(error) if error.kind == Kind::Uncertain => return Err(error),
                Err(error) => retry.after(error).await?,
            }
        }
    }

    pub async fn get(&self, of: Collection, id: &str) -> Result<Object> {
        Ok(of.open(self.call(of.one(id)).await?))
    }

    pub async fn find(&self, of: Collection, id: &str) -> Result<Option<Object>> {
        Ok(self.try_call(of.one(id)).await?.map(|reply| of.open(reply)))
    }

    /// Every page of a list.
    pub async fn list(&self, of: Collection, mut request: Request) -> Result<Vec<Object>> {
        let (plural, mut all) = (of.plural(), Vec::new());
        loop {
            let page = self.call(request.clone()).await?;
            let entries = page.children(&plural);
            let links = page.children(&format!("{plural}_links"));
            let next = links.iter().find(|link| link.text("rel") == "next");
            let next = next.map_or(page.text("next"), |link| link.text("href"));
            // Only its query is taken: behind a proxy, a link often names the wrong host.
            let query = next.split_once('?').filter(|_| !entries.is_empty());
            let query: Option<Vec<_>> = query.map(|(_, query)| {
                url::form_urlencoded::parse(query.as_bytes()).into_owned().collect()
            });
            all.extend(entries);
            match query {
                Some(query) if query != request.query => request.query = query,
                _ => return Ok(all),
            }
        }
    }

    /// Makes exactly one object, whatever replies are lost. `ours` lists those that this very
    /// request has made, which it knows by a mark in the request.
    pub async fn create<F: Future<Output = Result<Vec<Object>>>>(
        &self,
        of: Collection,
        request: Request,
        ours: impl Fn(Scope<'a>) -> F,
    ) -> Result<Object> {
        let mut retry = self.retry();
        // Ctrl-C must not keep us from learning what was made.
        let sure =
            || Self { deadline: Deadline::new(RETRY_LIMIT, Default::default()), ..self.clone() };
        loop {
            let error = match self.call_once(&request).await {
                Ok(reply) => {
                    let made = of.open(reply);
                    if retry.count() == 0 {
                        return Ok(made);
                    }
                    // An earlier try came first, and so holds any port or volume that both ask for.
                    let mut all = ours(sure()).await.unwrap_or_default();
                    all.retain(|it| it["id"] != made["id"]);
                    all.push(made);
                    self.remove_duplicates(of, &all[0], &all).await;
                    return Ok(all.swap_remove(0));
                }
                Err(error) => error,
            };
            let is_own_conflict = error.kind == Kind::Conflict && retry.count() > 0;
            if !matches!(error.kind, Kind::Uncertain | Kind::Failed) && !is_own_conflict {
                return Err(error);
            }
            let limit = if failure::is_timeout(&error) {
                LATE_CREATE_LIMIT_AFTER_TIMEOUT
            } else {
                LATE_CREATE_LIMIT
            };
            let mut poll = sure().poll("the new object to appear in OpenStack");
            loop {
                if let Some((made, duplicates)) = ours(sure()).await?.split_first() {
                    self.remove_duplicates(of, made, duplicates).await;
                    return Ok(made.clone());
                }
                if error.kind != Kind::Uncertain || poll.elapsed() > limit {
                    break;
                }
                poll.pause(&error).await?;
            }
            retry.after(error).await?;
        }
    }

    async fn remove_duplicates(&self, of: Collection, kept: &Object, all: &[Object]) {
        for duplicate in all.iter().filter(|it| it["id"].is_string() && it["id"] != kept["id"]) {
            if let Err(error) = self.try_call(of.one(duplicate.id()).delete()).await {
                tracing::warn!("cannot remove the duplicate {}: {error}", duplicate.id());
            }
        }
    }
}
