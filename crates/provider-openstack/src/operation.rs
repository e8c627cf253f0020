//! What one create, refresh, update or delete works with.

use std::ops::Deref;
use std::time::Duration;

use slipway_api::{Error, Kind, Result};
use slipway_openstack::{Collection, Object, Request, Scope};
use slipway_plugin::{Context, Diagnostic};
use slipway_wait::Deadline;

use super::OpenStack;

pub const LOOKUP_LIMIT: Duration = Duration::from_secs(180);
/// How long something that is in use may take to come free. It is rarely worth a whole timeout.
pub const RELEASE_LIMIT: Duration = Duration::from_secs(20);
/// How long a call in doubt gets to show its effect, before it is sent again.
const EFFECT_LIMIT: Duration = Duration::from_secs(4);
const MOST_TRIES: u32 = 4;

pub struct Op<'a> {
    scope: Scope<'a>,
    pub cx: &'a Context,
}

impl<'a> Deref for Op<'a> {
    type Target = Scope<'a>;

    fn deref(&self) -> &Scope<'a> {
        &self.scope
    }
}

impl<'a> Op<'a> {
    pub fn new(cloud: &'a OpenStack, region: &str, limit: Duration, cx: &'a Context) -> Self {
        Self { scope: Scope::new(&cloud.client, region, cx.deadline(limit)), cx }
    }

    /// For one step that must leave time for the next.
    pub fn within(&self, limit: Duration) -> Self {
        self.under(self.deadline.within(limit))
    }

    /// For a last short call, which is worth making after Ctrl-C or a timeout.
    pub fn despite_interruption(&self) -> Self {
        self.under(Deadline::new(RELEASE_LIMIT, Default::default()))
    }

    fn under(&self, deadline: Deadline) -> Self {
        let mut scope = self.scope.clone();
        scope.deadline = deadline;
        Self { scope, cx: self.cx }
    }

    pub fn warn(&self, summary: impl Into<String>, detail: impl Into<String>) {
        self.cx.report(Diagnostic::warning(summary, detail.into()));
    }

    /// Creates the one object that `listing` then shows and `is_ours` accepts.
    pub async fn create_marked(
        &self,
        of: Collection,
        request: Request,
        listing: Request,
        is_ours: impl Fn(&Object) -> bool + Sync,
    ) -> Result<Object> {
        let (listing, is_ours) = (&listing, &is_ours);
        let ours = |scope: Scope<'a>| async move {
            Ok(scope.list(of, listing.clone()).await?.into_iter().filter(is_ours).collect())
        };
        self.create(of, request, ours).await
    }

    /// Makes a call that is not safe to repeat. When its outcome is in doubt, `has_effect` says
    /// whether it was carried out, and then there is no reply.
    pub async fn act<F: Future<Output = Result<bool>>>(
        &self,
        request: Request,
        has_effect: impl Fn() -> F,
    ) -> Result<Option<Object>> {
        let mut tries = 0;
        loop {
            let error = match self.call_once(&request).await {
                Err(error) if matches!(error.kind, Kind::Uncertain | Kind::Conflict) => error,
                outcome => return outcome.map(Some),
            };
            let mut poll = self.poll("the effect of a call");
            while poll.elapsed() < EFFECT_LIMIT {
                if has_effect().await? {
                    return Ok(None);
                }
                poll.pause(&error).await?;
            }
            tries += 1;
            if tries == MOST_TRIES {
                return Err(error);
            }
        }
    }

    /// Removes something that may still be in use by what is being removed beside it.
    pub async fn release(&self, request: Request) -> Result<()> {
        let mut poll = self.poll("it to come free");
        loop {
            match self.try_call(request.clone()).await {
                Err(error) if error.kind == Kind::Conflict && poll.elapsed() < RELEASE_LIMIT => {
                    poll.pause(error).await?;
                }
                outcome => return outcome.map(drop),
            }
        }
    }

    /// The one object of that name. A service's own filter may match more loosely.
    pub async fn named(&self, of: Collection, listing: Request, name: &str) -> Result<Object> {
        let mut found = self.list(of, listing).await?;
        found.retain(|object| object.text("name") == name);
        the_one(found, &format!("{} named {name:?}", of.noun()))
    }
}

pub fn the_one(mut found: Vec<Object>, what: &str) -> Result<Object> {
    let ids: Vec<_> = found.iter().take(5).map(Object::id).collect();
    match found.len() {
        0 => Err(Error::new(Kind::Missing, format!("there is no {what}"))),
        1 => Ok(found.remove(0)),
        count => Err(Error::refused(format!(
            "there is more than one {what}: {count} match, among them {}. Narrow the choice, or use an ID",
            ids.join(", ")
        ))),
    }
}
